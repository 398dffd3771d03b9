"""LangChain's messages as the engine's."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

from smartsight import Frames, Image, InputError, Message, ToolCall, ToolResult, Video
from smartsight.messages import Part, Role

_ROLES: dict[type[BaseMessage], Role] = {
    SystemMessage: "system",
    HumanMessage: "user",
    AIMessage: "assistant",
    ToolMessage: "tool",
}
# Calls are read from `tool_calls`, and models are trained without their earlier reasoning.
_REPEATS = {"tool_call", "tool_use", "function_call", "reasoning", "thinking", "redacted_thinking"}
_STARTS = ("start_s", "start_offset", "video_start")
_ENDS = ("end_s", "end_offset", "video_end")


def to_engine(messages: Sequence[BaseMessage]) -> list[Message]:
    return [Message(_role(message), _parts(message)) for message in messages]


def latest_video_blocks(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    """The video blocks of the last message that has any."""
    for message in reversed(messages):
        blocks = [] if isinstance(message.content, str) else message.content
        if videos := [b for b in blocks if isinstance(b, dict) and _medium(b) == "video"]:
            return videos
    return []


def has_video_as_text(message: ToolMessage) -> bool:
    """LangChain does not know `video` blocks in a tool's result, and writes them out as JSON."""
    try:
        written = json.loads(message.text)
    except ValueError, RecursionError:
        return False
    blocks = written if isinstance(written, list) else [written]
    return any(isinstance(block, dict) and _medium(block) == "video" for block in blocks)


def _role(message: BaseMessage) -> Role:
    if isinstance(message, ChatMessage):
        return message.role  # type: ignore[return-value]  # Message checks it
    for kind, role in _ROLES.items():
        if isinstance(message, kind):
            return role
    raise InputError(f"Cannot take a {type(message).__name__}.")


def _parts(message: BaseMessage) -> list[Part]:
    # Not `content_blocks`, which files several video dialects under "non_standard".
    blocks = [message.content] if isinstance(message.content, str) else message.content
    if isinstance(message, AIMessage):
        blocks = [b for b in blocks if b and (isinstance(b, str) or b.get("type") not in _REPEATS)]
    parts = [block if isinstance(block, str) else _part(block) for block in blocks]
    if isinstance(message, AIMessage):
        return [*parts, *(ToolCall(call["name"], call["args"]) for call in message.tool_calls)]
    if isinstance(message, ToolMessage):
        text = "".join(part for part in parts if isinstance(part, str))
        result = ToolResult(text, message.name or "", is_error=message.status == "error")
        return [result, *(part for part in parts if not isinstance(part, str))]
    return parts


def _part(block: Mapping[str, Any]) -> Part:
    kind = str(block.get("type"))
    if kind == "text" and isinstance(text := block.get("text"), str):
        return text
    if kind == "tool_result":  # Anthropic puts results in the user's turn
        content = block.get("content") or ""
        texts = content if isinstance(content, list) else [content]
        text = "".join(str(t.get("text", "") if isinstance(t, Mapping) else t) for t in texts)
        return ToolResult(text, is_error=bool(block.get("is_error")))
    fields = _fields(block)
    medium = _medium(block)
    if medium not in ("image", "video"):
        raise InputError(f"Cannot take this {kind!r} content block: use text, video or images.")
    source = _source(fields, medium)
    if isinstance(source, Mapping) and "source" in source:
        # A strict checkpointer gives back the arguments of a `Video` or `Image`, not the object.
        arguments = dict(source)
        if isinstance(arguments["source"], Mapping):
            arguments["source"] = Frames(**arguments["source"])
        source = Video(**arguments) if medium == "video" else Image(**arguments)
    if medium == "image":
        return source if isinstance(source, Image) else Image(source)
    if not isinstance(source, Video):
        # For a file, some dialects' `fps` is a rate to sample at; `num_frames` decides that here.
        is_file = isinstance(source, str | bytes | PathLike)
        source = Video(source, fps=None if is_file else fields.get("fps"))
    return source.within(_seconds(fields, _STARTS), _seconds(fields, _ENDS))


def _fields(block: Mapping[str, Any]) -> dict[str, Any]:
    """The block's fields, with those that some dialects nest brought to the top."""
    fields = dict(block)
    for key in ("extras", "video_url", "image_url", "file", "source", "video_metadata"):
        if isinstance(nested := fields.get(key), Mapping):
            fields = {**fields, key: None, **nested}
    return fields


def _medium(block: Mapping[str, Any]) -> str:
    if (kind := str(block.get("type"))) not in ("file", "media"):
        return kind.removesuffix("_url")
    fields = _fields(block)
    mime_type = fields.get("mime_type") or str(fields.get("file_data"))[:20].removeprefix("data:")
    return str(mime_type).partition("/")[0]


def _source(fields: Mapping[str, Any], medium: str) -> Any:
    for key in ("base64", "data"):
        if (data := fields.get(key)) is not None:
            return f"data:;base64,{data}" if isinstance(data, str) else data
    for key in ("url", "path", medium, f"{medium}_url", "file_uri", "file_data", "file_id"):
        if (source := fields.get(key)) is not None:
            return source
    raise InputError(
        f"This {medium} block needs url, path, base64 or {medium}; it has {sorted(fields)}."
    )


def _seconds(fields: Mapping[str, Any], names: Sequence[str]) -> Any:
    value = next((fields[name] for name in names if fields.get(name) is not None), None)
    if isinstance(value, Mapping):  # Gemini's durations are {"seconds": 3} or "3s"
        with suppress(TypeError, ValueError):  # `Video` says what is wrong with it
            return float(value.get("seconds", 0)) + float(value.get("nanos", 0)) / 1e9
    return value.removesuffix("s") if isinstance(value, str) else value
