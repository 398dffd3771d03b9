"""Retries that are right for batches and streams."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, RunnableSequence
from langchain_core.runnables.retry import RunnableRetry


class RetryEachInput(RunnableRetry[Any, Any]):
    """The stock `batch` can hand an input that never succeeds the answer to another input, and
    the stock `stream` is never retried. A gate rejects before the first chunk, so a stream is
    retried until that chunk arrives."""

    batch = Runnable.batch
    abatch = Runnable.abatch

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, Any]:
        """An agent with tools calls this on its model."""
        model: Any = self.bound
        return self.model_copy(update={"bound": model.bind_tools(tools, **kwargs)})

    def stream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Any]:
        for attempt in self._sync_retrying(reraise=True):
            with attempt:
                chunks = super().stream(input, config, **kwargs)
                first = next(chunks)
        yield first
        yield from chunks

    async def astream(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Any]:
        async for attempt in self._async_retrying(reraise=True):
            with attempt:
                chunks = super().astream(input, config, **kwargs)
                first = await anext(chunks)
        yield first
        async for chunk in chunks:
            yield chunk

    # As a step of a streamed chain: these gather the input, and then call the two above.
    transform = Runnable.transform
    atransform = Runnable.atransform


class SequenceRetriedByInput(RunnableSequence[Any, Any]):
    def with_retry(self, **options: Any) -> Runnable[Any, Any]:
        return RetryEachInput(**vars(super().with_retry(**options)))
