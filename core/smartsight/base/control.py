"""How a caller follows and stops a running call."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from smartsight.errors import CancelledError, TimedOutError

Stage = Literal[
    "scanning",
    "listening",
    "searching",
    "summarizing",
    "watching",
    "reading",
    "encoding",
    "prefilling",
    "sampling",
    "finishing",
    "checking",
]


class Progress(NamedTuple):
    """`done` of at most `total` units of a stage: seconds, windows, frames, steps or tokens."""

    stage: Stage
    done: int
    total: int


@dataclass
class Account:
    used_s: float = 0.0  # of the model's time, which is shared out evenly among calls


@dataclass
class Control:
    cancel: threading.Event | None = None
    on_progress: Callable[[Progress], object] | None = None
    timeout_s: float | None = None
    started_s: float = field(default_factory=time.monotonic)
    stage: Stage = "reading"  # the latest that was reported
    account: Account = field(default_factory=Account)  # the parts of a call share it
    needs_all_memory: bool = False  # so no other call may be under way beside it

    def checkpoint(self, stage: Stage, done: int, total: int) -> None:
        """Report progress. Call it between steps, where stopping leaves nothing half done."""
        self.stage = stage
        if self.on_progress:
            self.on_progress(Progress(stage, done, total))
        self.raise_if_stopped()

    def silent(self) -> Control:
        """For a part of a stage: it can be stopped, and reports no progress of its own."""
        return replace(self, on_progress=None)

    def raise_if_stopped(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise CancelledError("The call was cancelled.")
        if self.timeout_s and time.monotonic() - self.started_s > self.timeout_s:
            raise TimedOutError(f"The call took longer than timeout_s={self.timeout_s:g}.")
