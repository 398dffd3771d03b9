"""The engine's errors, also as LangChain's, which tell its middleware what is worth a retry."""

from collections.abc import Iterator
from contextlib import contextmanager

from langchain_core import exceptions

import smartsight
from smartsight_integrations.langchain.imposed_gate import reporting_failures


class LowConfidenceError(smartsight.LowConfidenceError, exceptions.ModelError):
    is_retryable = True


class OutOfTokensError(smartsight.OutOfTokensError, exceptions.ModelError):
    is_retryable = True


class TimedOutError(smartsight.TimedOutError, exceptions.ModelTimeoutError):
    pass


class PromptTooLongError(smartsight.PromptTooLongError, exceptions.ContextOverflowError):
    pass


class InputError(smartsight.InputError, exceptions.ModelInvalidRequestError):
    pass


class VideoError(smartsight.VideoError, exceptions.ModelInvalidRequestError):
    pass


class ServerError(smartsight.ServerError, exceptions.ModelError):
    is_retryable = True


_TWINS: dict[type, type[Exception]] = {
    twin.__bases__[0]: twin
    for twin in (
        OutOfTokensError,
        TimedOutError,
        PromptTooLongError,
        InputError,
        VideoError,
        ServerError,
    )
}


@contextmanager
def for_langchain() -> Iterator[None]:
    try:
        with reporting_failures():
            yield
    except smartsight.LowConfidenceError as error:
        raise LowConfidenceError(str(error), error.answer) from None
    except smartsight.SmartSightError as error:
        if type(error) not in _TWINS:
            raise
        raise _TWINS[type(error)](str(error)) from error
