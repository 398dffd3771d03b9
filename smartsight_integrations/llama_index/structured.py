"""Structured output, held to its schema by the engine, with the scores kept."""

import re
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from llama_index.core.llms import (
    ChatMessage,
    ChatResponse,
    ChatResponseAsyncGen,
    ChatResponseGen,
    TextBlock,
)
from llama_index.core.llms.structured_llm import StructuredLLM
from pydantic import BaseModel

from smartsight import Answer, LowConfidenceError
from smartsight.confidence.gate import NOT_FOUND, REFUSAL

_TRANSCRIPT_ROLE = re.compile(r"\t<(\w+)>\n")
_TRANSCRIPT_TEXT = "\t\t<message>"
_REACT_STEPS = ("\nObservation: ", "\nAnswer: ")


class ScoredStructuredLLM(StructuredLLM):
    """`raw` is the object, or None for a refusal, and `additional_kwargs` has the scores."""

    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        _refuse_to_format_a_refusal(messages)
        return self._parsed(self.llm.chat(messages, **held_to(self.output_cls, kwargs)))

    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        _refuse_to_format_a_refusal(messages)
        return self._parsed(await self.llm.achat(messages, **held_to(self.output_cls, kwargs)))

    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseGen:
        yield self.chat(messages, **kwargs)

    async def astream_chat(
        self, messages: Sequence[ChatMessage], **kwargs: Any
    ) -> ChatResponseAsyncGen:
        return only(await self.achat(messages, **kwargs))

    def _parsed(self, response: ChatResponse) -> ChatResponse:
        text = response.message.content
        parsed = None if text == REFUSAL else self.output_cls.model_validate_json(text or "")
        return response.model_copy(update={"raw": parsed, "delta": text})


def _refuse_to_format_a_refusal(messages: Sequence[ChatMessage]) -> None:
    """An agent with `output_cls` ends by sending its transcript, without the video, to be put into
    the schema. After a refusal that object would be invented. The agent turns this error into a
    warning, and leaves its `structured_response` empty."""
    latest: dict[str, str] = {}  # the last text of each role in the transcript's last turn
    role = ""
    for block in messages[-1].blocks if messages else ():
        text = block.text if isinstance(block, TextBlock) else ""
        if opening := _TRANSCRIPT_ROLE.fullmatch(text):
            role = opening[1]
            if role == "user":
                latest.clear()
        elif role in ("assistant", "tool") and text.startswith(_TRANSCRIPT_TEXT):
            latest[role] = text.removeprefix(_TRANSCRIPT_TEXT)
            # A ReAct agent writes its tools' results and its answer into one message.
            latest |= {step: text.rpartition(step)[2] for step in _REACT_STEPS if step in text}
    if any(text.startswith((REFUSAL, NOT_FOUND)) for text in latest.values()):
        raise LowConfidenceError("The video gave no reliable answer, so there is no object.", None)


def held_to(output_cls: type[BaseModel], options: dict[str, Any] | None) -> dict[str, Any]:
    return {**(options or {}), "response_schema": output_cls.model_json_schema()}


def parse[Model: BaseModel](output_cls: type[Model], response: ChatResponse) -> Model:
    """A bare object has no room for a refusal or a flag, so a rejected answer always raises."""
    answer = response.raw
    assert isinstance(answer, Answer)
    if answer.accepted is False:
        raise LowConfidenceError("The answer was rejected by the gate.", answer)
    return output_cls.model_validate_json(answer.text)


async def only[T](item: T) -> AsyncGenerator[T]:
    yield item
