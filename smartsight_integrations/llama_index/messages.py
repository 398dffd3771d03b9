"""LlamaIndex's messages as the engine's."""

import json
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from llama_index.core.base.llms.types import ThinkingBlock, ToolCallBlock
from llama_index.core.llms import (
    ChatMessage,
    ImageBlock,
    MessageRole,
    TextBlock,
    VideoBlock,
)
from pydantic import Field

from smartsight import Image, InputError, Message, ToolCall, ToolResult, Video
from smartsight.messages import Part, Role

_ROLES: dict[MessageRole, Role] = {
    MessageRole.SYSTEM: "system",
    MessageRole.DEVELOPER: "system",
    MessageRole.USER: "user",
    MessageRole.ASSISTANT: "assistant",
    MessageRole.CHATBOT: "assistant",
    MessageRole.MODEL: "assistant",
    MessageRole.TOOL: "tool",
    MessageRole.FUNCTION: "tool",
}


class EngineMessage(ChatMessage):
    """A message of the engine's on its way through the LLM, for a `VideoBlock` has no time range.

    Callbacks see its text.
    """

    original: Any = Field(default=None, exclude=True, repr=False)

    @classmethod
    def of(cls, message: Message) -> EngineMessage:
        text = "".join(part for part in message.parts if isinstance(part, str))
        return cls(role=MessageRole(message.role), blocks=[TextBlock(text=text)], original=message)


def to_engine(messages: Sequence[ChatMessage]) -> list[Message]:
    return [
        message.original
        if isinstance(message, EngineMessage)
        else Message(_ROLES[message.role], _parts(message))
        for message in messages
    ]


def _parts(message: ChatMessage) -> list[Part]:
    parts: list[Part] = []
    for previous, block in pairwise([None, *message.blocks]):
        if isinstance(block, TextBlock):
            # As in `ChatMessage.content`, a line break parts two texts.
            parts.append(f"\n{block.text}" if isinstance(previous, TextBlock) else block.text)
        elif isinstance(block, VideoBlock):
            parts.append(Video(_source(block, block.video and block.resolve_video())))
        elif isinstance(block, ImageBlock):
            parts.append(Image(_source(block, block.image and block.resolve_image())))
        elif isinstance(block, ToolCallBlock):
            given = block.tool_kwargs
            parts.append(
                ToolCall(block.tool_name, _parsed(given) if isinstance(given, str) else given)
            )
        elif not isinstance(block, ThinkingBlock):  # models are trained without earlier reasoning
            raise InputError(f"Cannot take a {type(block).__name__}: use text, video or images.")
    if _ROLES[message.role] != "tool":
        return parts
    text = "".join(part for part in parts if isinstance(part, str))
    return [ToolResult(text), *(part for part in parts if not isinstance(part, str))]


def _parsed(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except ValueError as error:
        raise InputError(f"A tool call's arguments are not JSON: {error}.") from None


def _source(block: VideoBlock | ImageBlock, inline: Any) -> Any:
    # Paths and URLs bypass the block's resolver, which reads the whole file or fetches any address.
    if inline:
        return inline.read()
    if block.path or block.url:
        return block.path or str(block.url)
    raise InputError(f"A {type(block).__name__} needs a path, a url or bytes.")
