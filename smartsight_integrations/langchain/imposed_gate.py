"""A gate that the middleware puts on every `ChatSmartSight` that runs beneath it.

It travels in a context variable. Wrappers and other middleware can hide or replace the model in
more ways than could be unwrapped, and all of them keep the context.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import Runnable, RunnableWithFallbacks, ensure_config
from langchain_core.runnables.base import RunnableBindingBase
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.runnables.configurable import DynamicRunnable
from langgraph.constants import TAG_NOSTREAM

from smartsight import Answer, LowConfidenceError
from smartsight.answer import Streamed

_current: ContextVar[ImposedGate | None] = ContextVar("smartsight_gate", default=None)


class ImposedGate:
    """The thresholds for one model or tool call of an agent, and the answers given under them."""

    def __init__(self, thresholds: Mapping[str, float | None], *, needs_pass: bool) -> None:
        self.thresholds = thresholds
        self.rejected: Answer | None = None
        self.scores: list[dict[str, Any] | None] = []  # None stands for a question that failed.
        self.outer = _current.get()
        self._needs_pass = needs_pass
        self._config = ensure_config()

    @contextmanager
    def applied(self) -> Iterator[None]:
        gate_token = _current.set(self)
        config_token = var_child_runnable_config.set(self._config)
        try:
            yield
        finally:
            var_child_runnable_config.reset(config_token)
            _current.reset(gate_token)

    def hold_back_streams(self) -> None:
        """Keep later model calls out of the agent's stream until their replies are judged."""
        if self._needs_pass:
            self._config["tags"] = [*self._config["tags"], TAG_NOSTREAM]


def tightened(options: Mapping[str, Any]) -> dict[str, Any]:
    """A call's options under the imposed gate. A stricter threshold of the call's own holds."""
    if (gate := _current.get()) is None:
        return dict(options)
    strictest = {
        name: max(
            (value for value in (imposed, options.get(name)) if value is not None), default=None
        )
        for name, imposed in gate.thresholds.items()
    }
    return {**options, **strictest, "on_low_confidence": "raise"}


def report(answer: Streamed | None) -> None:
    """Tell every enclosing gate of a video answer, or with None of a question that got none."""
    if answer is None:
        report_scores(None)
    elif isinstance(answer, Answer) and answer.tac:
        report_scores(answer.metadata())


def report_scores(scores: dict[str, Any] | None) -> None:
    gate = _current.get()
    while gate:
        gate.scores.append(scores)
        gate = gate.outer


@contextmanager
def reporting_failures() -> Iterator[None]:
    """After a failure, other middleware may swallow the error or call a model with no gate."""
    gate = _current.get()
    try:
        yield
    except Exception as error:
        report(None)
        if gate:
            gate.hold_back_streams()
            if isinstance(error, LowConfidenceError):
                gate.rejected = error.answer
        raise


def models_in(runnable: Runnable[Any, Any]) -> list[Runnable[Any, Any]]:
    """The models inside LangChain's wrappers, in the order in which they would be tried."""
    if isinstance(runnable, RunnableBindingBase):
        return models_in(runnable.bound)
    if isinstance(runnable, RunnableWithFallbacks):
        return [model for option in runnable.runnables for model in models_in(option)]
    if isinstance(runnable, DynamicRunnable):
        return models_in(runnable.prepare(ensure_config())[0])
    return [runnable]
