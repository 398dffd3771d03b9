"""A conversation, as the engine takes it."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal, get_args

from smartsight.errors import InputError
from smartsight.media import Image, Video

Role = Literal["system", "user", "assistant", "tool"]


@dataclass(frozen=True)
class ToolCall:
    """The model's request to run a tool: `ToolCall("weather", {"city": "Oslo"})`."""

    name: str
    arguments: dict[str, Any]
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(12)}", compare=False)


@dataclass(frozen=True)
class ToolResult:
    """What a tool returned: `Message("tool", ToolResult("12 degrees", name="weather"))`."""

    text: str
    name: str = ""
    is_error: bool = False


Part = str | Video | Image | ToolCall | ToolResult


@dataclass(frozen=True, init=False)
class Message:
    """One turn of a conversation: `Message("user", [Video("clip.mp4"), "What happens?"])`.

    Args:
        role: "system", "user", "assistant" or "tool".
        parts: One part or a list of them. A string is always text, never a path.
    """

    role: Role
    parts: tuple[Part, ...]

    def __init__(self, role: Role, parts: Part | Sequence[Part]) -> None:
        if role not in get_args(Role):
            raise InputError(f"Unknown role {role!r}; use one of {', '.join(get_args(Role))}.")
        listed = tuple(parts) if isinstance(parts, list | tuple) else (parts,)
        for part in listed:
            if not isinstance(part, Part):
                raise InputError(
                    "A message part is text, a Video, Image, ToolCall or ToolResult, "
                    f"not {type(part).__name__}. "
                    "Wrap a path, bytes or frames in Video(...)."
                )
        object.__setattr__(self, "role", role)
        object.__setattr__(self, "parts", listed)


def videos_in(messages: Sequence[Message]) -> list[Video]:
    return [part for part in media_in(messages) if isinstance(part, Video)]


def media_in(messages: Sequence[Message]) -> list[Video | Image]:
    """Validate a conversation, and return its videos and images in order."""
    if not isinstance(messages, Sequence) or not all(isinstance(m, Message) for m in messages):
        raise InputError("A conversation is a list of Message objects.")
    if not messages:
        raise InputError("The conversation is empty.")
    parts = (part for message in messages for part in message.parts)
    return [part for part in parts if isinstance(part, Video | Image)]


def within(messages: Sequence[Message], start_s: float, end_s: float) -> list[Message]:
    """The conversation with its videos cut to a range."""

    def cut(part: Part) -> Part:
        return part.within(start_s, end_s) if isinstance(part, Video) else part

    return [Message(message.role, list(map(cut, message.parts))) for message in messages]


def last_question(messages: Sequence[Message]) -> str:
    """The text of the latest user message that has any."""
    for message in reversed(messages):
        text = "".join(part for part in message.parts if isinstance(part, str)).strip()
        if message.role == "user" and text:
            return text
    return ""


def has_earlier_turns(messages: Sequence[Message]) -> bool:
    """Whether the model has already replied since the last video or image."""
    since = takewhile(lambda message: not media_in([message]), reversed(messages))
    return any(message.role == "assistant" for message in since)


def about_the_videos(messages: Sequence[Message], text: str) -> list[Message]:
    """The conversation as far as its last video or image, with `text` in place of the rest."""
    index, last = max(
        (index, place)
        for index, message in enumerate(messages)
        for place, part in enumerate(message.parts)
        if isinstance(part, Video | Image)
    )
    parts = messages[index].parts[: last + 1]
    if index == len(messages) - 1:  # a question that came before its video
        parts = tuple(part for part in parts if not isinstance(part, str))
    return [*messages[:index], Message(messages[index].role, [*parts, text])]


def before_the_question(messages: Sequence[Message], text: str) -> list[Message]:
    """The conversation with `text` after the media of the user's last turn, before its words."""
    index = max(n for n, message in enumerate(messages) if message.role == "user")
    parts = messages[index].parts
    place = max((n + 1 for n, p in enumerate(parts) if isinstance(p, Video | Image)), default=0)
    turn = Message("user", [*parts[:place], text, *parts[place:]])
    return [*messages[:index], turn, *messages[index + 1 :]]


def with_more(messages: Sequence[Message], text: str) -> list[Message]:
    """The conversation with more text from the user at its end."""
    *earlier, last = messages
    if last.role != "user":
        return [*messages, Message("user", text.strip())]
    return [*earlier, Message("user", [*last.parts, text])]
