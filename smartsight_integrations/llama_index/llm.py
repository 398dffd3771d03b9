"""The LlamaIndex LLM."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Sequence
from contextlib import aclosing, closing
from typing import Any

from llama_index.core.base.llms.generic_utils import (
    astream_chat_response_to_completion_response,
    chat_response_to_completion_response,
    stream_chat_response_to_completion_response,
)
from llama_index.core.base.llms.types import ThinkingBlock, ToolCallBlock
from llama_index.core.llms import (
    ChatMessage,
    ChatResponse,
    ChatResponseAsyncGen,
    ChatResponseGen,
    CompletionResponse,
    CompletionResponseAsyncGen,
    CompletionResponseGen,
    LLMMetadata,
    TextBlock,
)
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.llm import ToolSelection
from llama_index.core.prompts import BasePromptTemplate
from llama_index.core.tools import BaseTool
from pydantic import BaseModel, ConfigDict

from smartsight import Answer, InputError, Message, Reasoning, Tool
from smartsight.answer import Streamed
from smartsight_integrations._settings import EngineSettings
from smartsight_integrations.llama_index.messages import to_engine
from smartsight_integrations.llama_index.structured import (
    ScoredStructuredLLM,
    held_to,
    only,
    parse,
)

_Kwargs = dict[str, Any] | None


class SmartSightLLM(EngineSettings, FunctionCallingLLM):
    """A local video model that takes `VideoBlock`.

    The scores are in `additional_kwargs["smartsight"]`, and the whole `Answer` in `raw`.
    """

    model_config = ConfigDict(extra="forbid")

    @classmethod
    def class_name(cls) -> str:
        return "SmartSightLLM"

    def to_dict(self, **kwargs: Any) -> dict[str, Any]:
        """A policy that nobody chose is left out, so that a library still abstains by default."""
        data = super().to_dict(**kwargs)
        if "on_low_confidence" not in self.chosen_options():
            data.pop("on_low_confidence", None)
        return data

    def __setstate__(self, state: dict[str, Any]) -> None:
        # LlamaIndex builds the copy by passing every field, which marks them all as chosen.
        super().__setstate__(state)
        self.__pydantic_fields_set__ = set(state["__pydantic_fields_set__"])

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(
            context_window=self.context_tokens(),
            num_output=self.max_new_tokens,
            is_chat_model=True,
            is_function_calling_model=True,
            model_name=self.get_engine().model_name if self.base_url else self.model,
        )

    @llm_chat_callback()
    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return self._answer(to_engine(messages), kwargs)

    @llm_chat_callback()
    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        return await self._aanswer(await asyncio.to_thread(to_engine, messages), kwargs)

    @llm_chat_callback()
    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseGen:
        return self._stream(to_engine(messages), kwargs)

    @llm_chat_callback()
    async def astream_chat(
        self, messages: Sequence[ChatMessage], **kwargs: Any
    ) -> ChatResponseAsyncGen:
        return self._astream(await asyncio.to_thread(to_engine, messages), kwargs)

    @llm_completion_callback()
    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        return chat_response_to_completion_response(self._answer(_turn(prompt), kwargs))

    @llm_completion_callback()
    async def acomplete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponse:
        return chat_response_to_completion_response(await self._aanswer(_turn(prompt), kwargs))

    @llm_completion_callback()
    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseGen:
        return stream_chat_response_to_completion_response(self._stream(_turn(prompt), kwargs))

    @llm_completion_callback()
    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseAsyncGen:
        return astream_chat_response_to_completion_response(self._astream(_turn(prompt), kwargs))

    def as_structured_llm(self, output_cls: type[BaseModel], **kwargs: Any) -> ScoredStructuredLLM:
        return ScoredStructuredLLM(llm=self, output_cls=output_cls, **kwargs)

    def structured_predict[Model: BaseModel](
        self,
        output_cls: type[Model],
        prompt: BasePromptTemplate,
        llm_kwargs: _Kwargs = None,
        **args: Any,
    ) -> Model:
        messages = self._get_messages(prompt, **args)
        return parse(output_cls, self.chat(messages, **held_to(output_cls, llm_kwargs)))

    async def astructured_predict[Model: BaseModel](
        self,
        output_cls: type[Model],
        prompt: BasePromptTemplate,
        llm_kwargs: _Kwargs = None,
        **args: Any,
    ) -> Model:
        messages = self._get_messages(prompt, **args)
        return parse(output_cls, await self.achat(messages, **held_to(output_cls, llm_kwargs)))

    def stream_structured_predict(self, *args: Any, **kwargs: Any) -> Generator[Any]:
        """JSON comes whole."""
        yield self.structured_predict(*args, **kwargs)

    async def astream_structured_predict(self, *args: Any, **kwargs: Any) -> AsyncGenerator[Any]:
        return only(await self.astructured_predict(*args, **kwargs))

    def get_tool_calls_from_response(
        self, response: ChatResponse, error_on_no_tool_call: bool = True, **kwargs: Any
    ) -> list[ToolSelection]:
        calls = [
            ToolSelection.model_validate(
                {"tool_id": b.tool_call_id, "tool_name": b.tool_name, "tool_kwargs": b.tool_kwargs}
            )
            for b in response.message.blocks
            if isinstance(b, ToolCallBlock)
        ]
        if error_on_no_tool_call and not calls:
            raise InputError("The model called no tool. Pass tool_required=True to make it.")
        return calls

    def _prepare_chat_with_tools(
        self,
        tools: Sequence[BaseTool],
        user_msg: str | ChatMessage | None = None,
        chat_history: list[ChatMessage] | None = None,
        verbose: bool = False,
        allow_parallel_tool_calls: bool = False,  # a turn has one call at most
        tool_required: bool = False,
        **kwargs: Any,
    ) -> dict[str, Any]:
        last = ChatMessage(user_msg) if isinstance(user_msg, str) else user_msg
        described = [
            Tool(name=m.get_name(), description=m.description, parameters=m.get_parameters_dict())
            for m in (tool.metadata for tool in tools)
        ]
        choice = kwargs.pop("tool_choice", None) or ("any" if tool_required else "auto")
        return {
            "messages": [*(chat_history or ()), *filter(None, [last])],
            "tools": described,
            "tool_choice": "any" if choice == "required" else choice,
            **kwargs,
        }

    def _answer(self, chat: list[Message], kwargs: dict[str, Any]) -> ChatResponse:
        return _final(self.get_engine().chat(chat, **self.call_options(kwargs)))

    async def _aanswer(self, chat: list[Message], kwargs: dict[str, Any]) -> ChatResponse:
        engine = await self.aget_engine()
        return _final(await engine.achat(chat, **self.call_options(kwargs)))

    def _stream(self, chat: list[Message], kwargs: dict[str, Any]) -> ChatResponseGen:
        response = None
        with closing(self.get_engine().stream(chat, **self.call_options(kwargs))) as items:
            for item in items:
                yield (response := _following(response, item))

    async def _astream(self, chat: list[Message], kwargs: dict[str, Any]) -> ChatResponseAsyncGen:
        response = None
        engine = await self.aget_engine()
        async with aclosing(engine.astream(chat, **self.call_options(kwargs))) as items:
            async for item in items:
                yield (response := _following(response, item))


def llm_with(llm: SmartSightLLM | None, options: dict[str, Any]) -> SmartSightLLM:
    """A copy with these settings, which shares the loaded model."""
    if llm is None:
        return SmartSightLLM(**options)
    if not isinstance(llm, SmartSightLLM):
        raise InputError(f"llm has to be a SmartSightLLM to see video, not {type(llm).__name__}.")
    settings = {name: getattr(llm, name) for name in llm.model_fields_set | {"loaded"}}
    return type(llm)(**settings | options)


def _turn(prompt: str) -> list[Message]:
    return [Message("user", prompt)]


def _following(previous: ChatResponse | None, item: Streamed) -> ChatResponse:
    if isinstance(item, Answer):
        return _final(item, delta="")
    blocks = previous.message.blocks if previous else []
    reasoning = "".join(b.content or "" for b in blocks if isinstance(b, ThinkingBlock))
    text = "".join(block.text for block in blocks if isinstance(block, TextBlock))
    if isinstance(item, Reasoning):
        message = _message(reasoning + item.text, text)
        return ChatResponse(
            message=message, delta="", additional_kwargs={"thinking_delta": item.text}
        )
    return ChatResponse(message=_message(reasoning, text + item), delta=item)


def _message(reasoning: str, text: str, **additional_kwargs: Any) -> ChatMessage:
    thinking = [ThinkingBlock(content=reasoning)] if reasoning else []
    blocks = [*thinking, TextBlock(text=text)]
    return ChatMessage(role="assistant", blocks=blocks, additional_kwargs=additional_kwargs)


def _final(answer: Answer, delta: str | None = None) -> ChatResponse:
    usage = answer.usage
    message = _message(answer.reasoning, answer.text, smartsight=answer.metadata())
    message.blocks += [
        ToolCallBlock(tool_call_id=call.id, tool_name=call.name, tool_kwargs=call.arguments)
        for call in answer.tool_calls
    ]
    return ChatResponse(
        message=message,
        delta=delta,
        raw=answer,
        additional_kwargs={
            "smartsight": answer.metadata(),
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
        },
    )
