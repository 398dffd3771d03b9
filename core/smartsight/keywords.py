"""The options as typed keyword arguments, so that editors complete and check them.

`tools/write_keywords.py` writes this file from `options.py`, which declares them.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypedDict

from smartsight.base.control import Progress
from smartsight.base.files import FilePath
from smartsight.options import Tool


class AnswerKeywords(TypedDict, total=False):
    speech: bool
    speech_model: FilePath
    language: str | None
    screen_text: bool
    text_model: FilePath
    media_root: FilePath | None
    private_hosts: Sequence[str] | None
    max_download_bytes: int
    download_timeout_s: float
    num_frames: int | None
    evidence: Literal["auto", "even"]
    max_windows: int
    entailment_model: FilePath
    timeline_cache: FilePath | None
    num_candidates: int
    temperature: float
    max_new_tokens: int
    min_new_tokens: int
    max_reasoning_tokens: int
    stop: Sequence[str] | None
    choices: Sequence[str] | None
    seed: int | None
    selection: Literal["auto", "tac"]
    early_stop: bool
    vav_ratio: float
    vav_window: int
    segment_threshold: float | None
    calibration: FilePath | None
    all_signals: bool
    min_confidence: float | None
    min_tac: float | None
    max_attempts: int
    timeout_s: float | None
    on_low_confidence: Literal["raise", "abstain", "flag", "trim"]


class EngineKeywords(AnswerKeywords, total=False):
    device: str | None
    local_files_only: bool
    dtype: Literal["float32", "bfloat16", "float16"] | None
    quantize: Literal["int8", "4bit"] | None
    cache_bytes: int | None
    revision: str | None
    token: str | None
    trust_remote_code: bool


class AsyncCallKeywords(AnswerKeywords, total=False):
    response_schema: dict[str, Any] | None
    tools: Sequence[Tool]
    tool_choice: str
    on_progress: Callable[[Progress], object] | None


class CallKeywords(AsyncCallKeywords, total=False):
    cancel: threading.Event | None


class IndexKeywords(TypedDict, total=False):
    speech: bool
    speech_model: FilePath
    language: str | None
    screen_text: bool
    text_model: FilePath
    device: str | None
    local_files_only: bool
    encoder: FilePath | None
    max_segment_s: float


class SourceKeywords(TypedDict, total=False):
    similarity_top_k: int
    min_relevance: float
    max_ranges: int
    system_prompt: str | None


class AsyncLibraryKeywords(SourceKeywords, AsyncCallKeywords, total=False):
    pass


class LibraryKeywords(SourceKeywords, CallKeywords, total=False):
    pass
