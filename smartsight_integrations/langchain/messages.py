"""LangChain's messages as the engine's."""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from smartsight import InputError, Message, Video
from smartsight.messages import Part, Role

_ROLES: dict[type[BaseMessage], Role] = {
    SystemMessage: "system",
    HumanMessage: "user",
    AIMessage: "assistant",
    ToolMessage: "tool",
}


def to_engine(messages: Sequence[BaseMessage]) -> list[Message]:
    return [Message(_role(message), _parts(message)) for message in messages]


def _role(message: BaseMessage) -> Role:
    if isinstance(message, ChatMessage):
        return message.role  # type: ignore[return-value]  # Message checks it
    for kind, role in _ROLES.items():
        if isinstance(message, kind):
            return role
    raise InputError(f"Cannot take a {type(message).__name__}.")


def _parts(message: BaseMessage) -> list[Part]:
    if isinstance(message, AIMessage) and message.tool_calls:
        raise InputError("Cannot take a message with tool calls.")
    # Not `content_blocks`, which files several video dialects under "non_standard".
    blocks = [message.content] if isinstance(message.content, str) else message.content
    return [block if isinstance(block, str) else _part(block) for block in blocks]


def _part(block: Mapping[str, Any]) -> Part:
    kind = block.get("type")
    if kind == "text" and isinstance(text := block.get("text"), str):
        return text
    is_video_file = kind in ("file", "media") and str(block.get("mime_type")).startswith("video/")
    if not (kind in ("video", "video_url") or is_video_file):
        raise InputError(f"Cannot take this {kind!r} content block; only text and video are read.")
    fields = {**block, **(block.get("extras") or {})}
    if isinstance(nested := fields.get("video_url"), Mapping):
        fields = {**fields, **nested}
    return Video(
        _source(fields),
        start_s=fields.get("start_s"),
        end_s=fields.get("end_s"),
        fps=fields.get("fps"),
    )


def _source(fields: Mapping[str, Any]) -> Any:
    for key in ("base64", "data"):
        if (data := fields.get(key)) is not None:
            return f"data:;base64,{data}" if isinstance(data, str) else data
    for key in ("url", "path", "video", "video_url", "file_uri"):
        if (source := fields.get(key)) is not None:
            return source
    raise InputError(f"A video block needs url, path, base64 or video; it has {sorted(fields)}.")
