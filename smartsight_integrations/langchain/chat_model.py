"""The LangChain chat model."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, closing
from functools import partial
from typing import Any, Literal, Self

from langchain_core.caches import BaseCache
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel, LangSmithParams, LanguageModelInput
from langchain_core.language_models.model_profile import ModelProfile
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import ConfigDict, Field, model_validator

from smartsight import InputError, ModelError, ServerError
from smartsight.confidence.profile import profile_for
from smartsight.media.url import Url
from smartsight.messages import media_in
from smartsight.options import Request
from smartsight_integrations._settings import EngineSettings
from smartsight_integrations.langchain import arguments, structured
from smartsight_integrations.langchain.abstaining import end_agent_on_refusal
from smartsight_integrations.langchain.errors import for_langchain
from smartsight_integrations.langchain.imposed_gate import report, tightened
from smartsight_integrations.langchain.messages import to_engine
from smartsight_integrations.langchain.replies import to_chunk, to_message
from smartsight_integrations.langchain.retry import RetryEachInput, SequenceRetriedByInput
from smartsight_integrations.remote import RemoteEngine

_Stop = list[str] | None
_CACHE_KEY = "smartsight_content"  # a keyword argument that only LangChain's cache reads


class ChatSmartSight(EngineSettings, BaseChatModel):
    """A local video model. The scores are in `response_metadata["smartsight"]`."""

    model_config = ConfigDict(extra="forbid")

    streaming: bool = False
    # Every LangChain model takes this. It does nothing here.
    max_retries: int | None = Field(default=None, exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _accept_standard_names(cls, values: Any) -> Any:
        return arguments.renamed(values) if isinstance(values, Mapping) else values

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **kwargs: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        listed = [convert_to_openai_tool(tool) for tool in tools]
        return self.bind(tools=listed, tool_choice=tool_choice, **kwargs)

    def with_structured_output(
        self,
        schema: Any = None,
        *,
        include_raw: bool = False,
        method: Literal["json_schema", "function_calling", "json_mode"] = "json_schema",
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """Every method holds the answer to the schema. With `include_raw`, `raw` has the scores."""
        model = self.bind(
            response_schema=structured.json_schema_of(schema),
            ls_structured_output_format={"kwargs": {"method": method}, "schema": schema or {}},
            **kwargs,
        )
        parse = structured.parse_beside_raw if include_raw else structured.parse
        return SequenceRetriedByInput(
            first=model, last=RunnableLambda(partial(parse, schema=schema), name="parse")
        )

    def with_retry(self, **options: Any) -> Runnable[LanguageModelInput, AIMessage]:
        return RetryEachInput(**vars(super().with_retry(**options)))

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        reply = super().invoke(input, config, **kwargs)
        end_agent_on_refusal(reply, input, config, kwargs)
        return reply

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        reply = await super().ainvoke(input, config, **kwargs)
        end_agent_on_refusal(reply, input, config, kwargs)
        return reply

    def get_token_ids(self, text: str) -> list[int]:
        return (self.custom_get_token_ids or self.get_engine().tokenize)(text)

    def get_num_tokens_from_messages(
        self, messages: list[BaseMessage], tools: Sequence[Any] | None = None
    ) -> int:
        """Exactly the prompt's length, which for a video does not depend on the file's size."""
        options = self._options(None, {"tools": tools})
        return self.get_engine().count_tokens(to_engine(messages), **options) if messages else 0

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: _Stop = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        with for_langchain():
            llm = self._for_call(kwargs)
            answer = llm.get_engine().chat(to_engine(messages), **self._options(stop, kwargs))
        report(answer)
        return ChatResult(generations=[ChatGeneration(message=to_message(answer, llm._name()))])

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: _Stop = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        with for_langchain():
            llm = self._for_call(kwargs)
            chat = await asyncio.to_thread(to_engine, messages)
            engine = await llm.aget_engine()
            answer = await engine.achat(chat, **self._options(stop, kwargs))
        report(answer)
        return ChatResult(generations=[ChatGeneration(message=to_message(answer, llm._name()))])

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: _Stop = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        with for_langchain():
            llm = self._for_call(kwargs)
            chat = to_engine(messages)
            with closing(llm.get_engine().stream(chat, **self._options(stop, kwargs))) as items:
                for item in items:
                    report(item)
                    yield ChatGenerationChunk(message=to_chunk(item, llm._name()))

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: _Stop = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        with for_langchain():
            llm = self._for_call(kwargs)
            chat = await asyncio.to_thread(to_engine, messages)
            engine = await llm.aget_engine()
            async with aclosing(engine.astream(chat, **self._options(stop, kwargs))) as items:
                async for item in items:
                    report(item)
                    yield ChatGenerationChunk(message=to_chunk(item, llm._name()))

    def _generate_with_cache(
        self,
        messages: list[BaseMessage],
        stop: _Stop = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        key = self._content_key(messages, kwargs)
        return super()._generate_with_cache(messages, stop, run_manager, **kwargs, **key)

    async def _agenerate_with_cache(
        self,
        messages: list[BaseMessage],
        stop: _Stop = None,
        run_manager: Any = None,
        **kwargs: Any,
    ) -> ChatResult:
        key = await asyncio.to_thread(self._content_key, messages, kwargs)
        return await super()._agenerate_with_cache(messages, stop, run_manager, **kwargs, **key)

    def _content_key(self, messages: list[BaseMessage], kwargs: dict[str, Any]) -> dict[str, Any]:
        """LangChain's cache knows videos, weights and profiles by their paths alone, and knows
        nothing of a gate that the middleware imposes."""
        if self.cache is False or not (isinstance(self.cache, BaseCache) or get_llm_cache()):
            return {}
        with for_langchain():
            engine = self._for_call(kwargs).get_engine()
            weights = (
                engine.settings_digest() if isinstance(engine, RemoteEngine) else engine.fingerprint
            )
            profile = profile_for(weights, kwargs.get("calibration", self.calibration))
            access = Request.parse(self._options(None, kwargs))
            media = [
                f"{part.fetched(access).content_digest()} {getattr(part, 'timing', '')}"
                for part in media_in(to_engine(messages))
            ]
        gate = [access.min_confidence, access.min_tac, access.on_low_confidence]
        return {_CACHE_KEY: [weights, profile.model_dump_json(), *gate, *media]}

    def _name(self) -> str:
        return self.get_engine().model_name if self.base_url else self.model

    def _for_call(self, kwargs: Mapping[str, Any]) -> Self:
        if self.base_url or (model := kwargs.get("model", self.model)) == self.model:
            return self
        if self.engine:
            raise InputError("With a ready engine, a call cannot name another model.")
        return self.model_copy(update={"model": model})

    def _options(self, stop: _Stop, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        given = {name: value for name, value in kwargs.items() if name not in ("model", _CACHE_KEY)}
        return tightened(self.call_options(arguments.to_options({"stop_sequences": stop} | given)))

    @property
    def _llm_type(self) -> str:
        return "smartsight"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        options = self.call_options({})
        options["stop_sequences"] = options.pop("stop", ())  # LangChain overwrites "stop"
        if self.base_url:
            options["server"] = Url.parse(self.base_url).origin
        return self.model_dump(include={"model", "revision", "dtype", "quantize"}) | options

    def _get_ls_params(self, stop: _Stop = None, **kwargs: Any) -> LangSmithParams:
        params = super()._get_ls_params(stop or list(self.stop), **kwargs)
        params["ls_max_tokens"] = arguments.renamed(kwargs).get(
            "max_new_tokens", self.max_new_tokens
        )
        return params

    def _resolve_model_profile(self) -> ModelProfile:
        profile = ModelProfile(
            open_weights=True,
            text_inputs=True,
            text_outputs=True,
            video_inputs=True,
            image_inputs=True,
            image_tool_message=True,
            image_url_inputs=False,
            audio_inputs=False,
            pdf_inputs=False,
            tool_calling=True,
            tool_choice=True,
            structured_output=True,
            temperature=True,
        )
        try:
            return {**profile, "max_input_tokens": self.context_tokens()}
        except ModelError, ServerError:  # The first call reports a model that cannot be loaded.
            return profile
