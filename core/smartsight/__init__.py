"""Video question answering with a score to gate on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from smartsight.control import Progress
from smartsight.errors import (
    CancelledError,
    InputError,
    LoadError,
    LowConfidenceError,
    ModelError,
    OutOfMemoryError,
    OutOfTokensError,
    PromptTooLongError,
    SmartSightError,
    StoreError,
    TimedOutError,
    UnsupportedModelError,
    VideoError,
)
from smartsight.options import Options
from smartsight.request import Tool

if TYPE_CHECKING:
    from smartsight.answer import Answer, Candidate, Reasoning, Span, Verdict
    from smartsight.batch.run import run_batch
    from smartsight.engine import SmartSight
    from smartsight.library.library import Library
    from smartsight.messages import Message, ToolCall, ToolResult
    from smartsight.models.families import register_family
    from smartsight.models.family import Family
    from smartsight.video import Frames, Image, Video

# Imported on first use: torch takes seconds, and `smartsight --help` needs none of it.
_LAZY = {
    "Answer": "answer",
    "Candidate": "answer",
    "Family": "models.family",
    "Frames": "video",
    "Image": "video",
    "Library": "library.library",
    "Message": "messages",
    "Reasoning": "answer",
    "SmartSight": "engine",
    "Span": "answer",
    "ToolCall": "messages",
    "ToolResult": "messages",
    "Verdict": "answer",
    "Video": "video",
    "register_family": "models.families",
    "run_batch": "batch.run",
}

__all__ = [
    "Answer",
    "CancelledError",
    "Candidate",
    "Family",
    "Frames",
    "Image",
    "InputError",
    "Library",
    "LoadError",
    "LowConfidenceError",
    "Message",
    "ModelError",
    "Options",
    "OutOfMemoryError",
    "OutOfTokensError",
    "Progress",
    "PromptTooLongError",
    "Reasoning",
    "SmartSight",
    "SmartSightError",
    "Span",
    "StoreError",
    "TimedOutError",
    "Tool",
    "ToolCall",
    "ToolResult",
    "UnsupportedModelError",
    "Verdict",
    "Video",
    "VideoError",
    "register_family",
    "run_batch",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
