"""LlamaIndex's messages as the engine's."""

from collections.abc import Sequence
from itertools import pairwise

from llama_index.core.llms import ChatMessage, MessageRole, TextBlock, VideoBlock

from smartsight import InputError, Message, Video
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


def to_engine(messages: Sequence[ChatMessage]) -> list[Message]:
    return [Message(_ROLES[message.role], _parts(message)) for message in messages]


def _parts(message: ChatMessage) -> list[Part]:
    parts: list[Part] = []
    for previous, block in pairwise([None, *message.blocks]):
        if isinstance(block, TextBlock):
            # As in `ChatMessage.content`, a line break parts two texts.
            parts.append(f"\n{block.text}" if isinstance(previous, TextBlock) else block.text)
        elif isinstance(block, VideoBlock):
            parts.append(_video(block))
        else:
            raise InputError(f"Cannot take a {type(block).__name__}; only text and video are read.")
    return parts


def _video(block: VideoBlock) -> Video:
    # Paths and URLs bypass `resolve_video`, which reads the whole file or fetches any address.
    if block.video:
        return Video(block.resolve_video().read())
    if block.path or block.url:
        return Video(block.path or str(block.url))
    raise InputError("A VideoBlock needs a path, a url or video bytes.")
