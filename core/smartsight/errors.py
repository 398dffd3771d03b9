"""Every error that the package raises on purpose."""

from typing import Any


class SmartSightError(Exception):
    """The base class. Not a ValueError, which LlamaIndex's synthesizers would swallow."""


class InputError(SmartSightError):
    """An option or a message cannot be used."""


class PromptTooLongError(InputError):
    """The conversation does not fit the model's context."""


class VideoError(SmartSightError):
    """A video cannot be read."""


class ModelError(SmartSightError):
    """A model failed to load, or computed something that is not a number."""


class LoadError(ModelError):
    """A model's files cannot be fetched or read."""


class UnsupportedModelError(ModelError):
    """The engine cannot run this architecture exactly."""


class CancelledError(SmartSightError):
    """The call's `cancel` event was set."""


class TimedOutError(SmartSightError):
    """The call took longer than its `timeout_s`."""


class OutOfTokensError(SmartSightError):
    """The tokens ran out before an answer's JSON was complete."""


class OutOfMemoryError(SmartSightError):
    """A model does not fit its device, or a call ran out of memory even with an empty cache."""


class StoreError(SmartSightError):
    """A library's store cannot be opened or written."""


class ServerError(SmartSightError):
    """A server cannot be reached, refuses the key, or has failed."""


class LowConfidenceError(SmartSightError):
    """The gate rejected the answer. `answer` is that `Answer`, with its text and scores."""

    def __init__(self, message: str, answer: Any) -> None:
        super().__init__(message)
        self.answer = answer

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.answer)


def cause_of(error: Exception) -> str:
    """Describe any error in a line, for a long job that records it against an item and goes on."""
    return str(error) if isinstance(error, SmartSightError) else repr(error)
