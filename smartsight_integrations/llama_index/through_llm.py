"""A library's questions as calls of the LLM, which sends the events that count tokens."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

from smartsight import Answer, Message
from smartsight.answer import Streamed
from smartsight_integrations.llama_index.llm import SmartSightLLM
from smartsight_integrations.llama_index.messages import EngineMessage


class ThroughLLM:
    """The engine's `chat` and `stream`, with the LLM's callbacks."""

    def __init__(self, llm: SmartSightLLM) -> None:
        self._llm = llm

    def chat(self, messages: Sequence[Message], **options: Any) -> Answer:
        answer: Answer = self._llm.chat([EngineMessage.of(m) for m in messages], **options).raw
        return answer

    def stream(self, messages: Sequence[Message], **options: Any) -> Generator[Streamed]:
        converted = [EngineMessage.of(m) for m in messages]
        with closing(self._llm.stream_chat(converted, **options)) as responses:
            for response in responses:
                if item := response.raw or response.delta:
                    yield item
