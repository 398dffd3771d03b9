"""Video question answering with a score to gate on."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from smartsight.base.control import Progress
from smartsight.errors import (
    CancelledError,
    InputError,
    LoadError,
    LowConfidenceError,
    ModelError,
    OutOfMemoryError,
    OutOfTokensError,
    PromptTooLongError,
    ServerError,
    SmartSightError,
    StoreError,
    TimedOutError,
    UnsupportedModelError,
    VideoError,
)
from smartsight.options import Options, Tool

if TYPE_CHECKING:
    from smartsight.answer import Answer, Candidate, Evidence, Reasoning, Span, Verdict
    from smartsight.confidence.assess import assess
    from smartsight.confidence.profile import Profile
    from smartsight.confidence.signals import Signal, register_signal
    from smartsight.engine import SmartSight
    from smartsight.jobs.batch import run_batch
    from smartsight.library.library import Library
    from smartsight.media import Frames, Image, Video
    from smartsight.messages import Message, ToolCall, ToolResult
    from smartsight.models.families import register_family
    from smartsight.models.family import Family
    from smartsight.moments import Alert, Chapter, Gap, Moment, Moments, Summary
    from smartsight.trace import Trace

# Imported on first use: torch takes seconds, and `smartsight --help` needs none of it.
_LAZY = {
    "answer": ("Answer", "Candidate", "Evidence", "Reasoning", "Span", "Verdict"),
    "confidence.assess": ("assess",),
    "confidence.profile": ("Profile",),
    "confidence.signals": ("Signal", "register_signal"),
    "engine": ("SmartSight",),
    "jobs.batch": ("run_batch",),
    "library.library": ("Library",),
    "media": ("Frames", "Image", "Video"),
    "messages": ("Message", "ToolCall", "ToolResult"),
    "models.families": ("register_family",),
    "models.family": ("Family",),
    "moments": ("Alert", "Chapter", "Gap", "Moment", "Moments", "Summary"),
    "trace": ("Trace",),
}

__all__ = [
    "Alert",
    "Answer",
    "CancelledError",
    "Candidate",
    "Chapter",
    "Evidence",
    "Family",
    "Frames",
    "Gap",
    "Image",
    "InputError",
    "Library",
    "LoadError",
    "LowConfidenceError",
    "Message",
    "ModelError",
    "Moment",
    "Moments",
    "Options",
    "OutOfMemoryError",
    "OutOfTokensError",
    "Profile",
    "Progress",
    "PromptTooLongError",
    "Reasoning",
    "ServerError",
    "Signal",
    "SmartSight",
    "SmartSightError",
    "Span",
    "StoreError",
    "Summary",
    "TimedOutError",
    "Tool",
    "ToolCall",
    "ToolResult",
    "Trace",
    "UnsupportedModelError",
    "Verdict",
    "Video",
    "VideoError",
    "assess",
    "register_family",
    "register_signal",
    "run_batch",
]


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
