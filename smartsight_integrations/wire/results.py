"""Answers and errors as JSON, and back."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from smartsight import errors
from smartsight.answer import Answer
from smartsight.errors import InputError, ServerError, SmartSightError
from smartsight.moments import Chapter, Moment, Moments, Summary


class UnknownFileError(InputError):
    """An upload has expired, or was sent to another replica."""


class TooLargeError(InputError):
    """A body or an upload is past the server's limit."""


class ErrorDetail(BaseModel):
    message: str
    type: str
    param: None = None
    code: str | None = None  # for one of the package's errors, the name of its class


class ErrorBody(BaseModel):
    """OpenAI's form."""

    error: ErrorDetail


_STATUSES: dict[type[Exception], int] = {
    UnknownFileError: 404,
    TooLargeError: 413,
    InputError: 400,
    errors.VideoError: 400,
    errors.OutOfTokensError: 400,
    errors.TimedOutError: 408,
    errors.OutOfMemoryError: 503,
}
_BY_NAME: dict[str, type[SmartSightError]] = {
    kind.__name__: kind
    for kind in (*vars(errors).values(), UnknownFileError, TooLargeError)
    if isinstance(kind, type)
    and issubclass(kind, SmartSightError)
    and kind is not errors.LowConfidenceError
}


def status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)


def error_body(status: int, message: str, code: str | None = None) -> dict[str, Any]:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return ErrorBody(error=ErrorDetail(message=message, type=kind, code=code)).model_dump()


def error_from(body: Mapping[str, Any]) -> SmartSightError:
    return _BY_NAME.get(body["error"]["code"], ServerError)(body["error"]["message"])


def answer_as_json(answer: Answer) -> Any:
    """With the fields that `model_dump` leaves out, which the report needs."""
    return to_jsonable_python(dict(answer))


def moments_from(scores: Mapping[str, Any]) -> Moments:
    moments = (Moment(**moment) for moment in scores["moments"])
    return Moments(moments, scores["confidence"], scores["accepted"])


def summary_from(text: str, scores: Mapping[str, Any]) -> Summary:
    chapters = tuple(Chapter(**chapter) for chapter in scores["chapters"])
    return Summary(text, scores["confidence"], chapters, scores["accepted"])
