"""An evaluator on the confidence."""

import asyncio
from collections.abc import Sequence
from typing import Any

from llama_index.core.async_utils import asyncio_run
from llama_index.core.base.response.schema import (
    AsyncStreamingResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.evaluation import BaseEvaluator, EvaluationResult

from smartsight import Options, Video
from smartsight.base.workers import Workers
from smartsight.confidence import gate
from smartsight.confidence.gate import NOT_FOUND
from smartsight.language import words
from smartsight.library.checking import chance_of
from smartsight.media import VideoSource
from smartsight_integrations.llama_index.llm import SmartSightLLM, llm_with
from smartsight_integrations.llama_index.nodes import to_segment

_WORKERS = Workers()


class ConfidenceEvaluator(BaseEvaluator):
    """Judges a SmartSight response by its scores, and any other by its cited ranges or `videos=`.

    Args:
        min_confidence: The lowest confidence that passes.
        llm: The model that checks other models' responses.
        **options: Fields of `SmartSightLLM`, which override those of `llm`.

    Example:
        >>> ConfidenceEvaluator(0.7).evaluate_response(response=response).passing
    """

    def __init__(
        self, min_confidence: float = 0.5, *, llm: SmartSightLLM | None = None, **options: Any
    ) -> None:
        self._min_confidence = min_confidence
        Options.parse({"min_confidence": min_confidence})
        self._llm = llm_with(llm, options)

    def evaluate_response(
        self, query: str | None = None, response: Response | None = None, **kwargs: Any
    ) -> EvaluationResult:
        result: EvaluationResult = asyncio_run(self.aevaluate_response(query, response, **kwargs))
        return result

    async def aevaluate_response(
        self, query: str | None = None, response: Response | None = None, **kwargs: Any
    ) -> EvaluationResult:
        if response is None:
            return await self.aevaluate(query, **kwargs)
        contexts = [scored.get_content() for scored in response.source_nodes]
        text = await _text_of(response)
        if scores := _scores_of(response, text):
            passing = gate.passes(scores, self._min_confidence, self._llm.min_tac)
            return _result(query, text, contexts, scores["confidence"] or 0, passing)
        if "videos" not in kwargs:
            segments = filter(None, (to_segment(scored.node) for scored in response.source_nodes))
            kwargs["videos"] = await asyncio.to_thread(lambda: [s.video() for s in segments])
        return await self.aevaluate(query, text, contexts, **kwargs)

    async def aevaluate(
        self,
        query: str | None = None,
        response: str | None = None,
        contexts: Sequence[str] | None = None,
        videos: Sequence[Video | VideoSource] = (),
        **kwargs: Any,
    ) -> EvaluationResult:
        if response and response.strip().startswith((gate.REFUSAL, NOT_FOUND)):
            return _result(query, response, contexts, 0, passing=False)
        if not videos or not response or not words.sentences(response):
            result = _result(query, response, contexts, None, passing=False)
            reason = "There is no answer." if videos else "There is no video to check against."
            return result.model_copy(update={"invalid_result": True, "invalid_reason": reason})
        engine = await self._llm.aget_engine()
        shown = [video if isinstance(video, Video) else Video(video) for video in videos]
        chance = await _WORKERS.call(
            lambda cancel: chance_of(
                engine, shown, query or "", response, self._llm.call_options({"cancel": cancel})
            ),
        )
        passing = chance >= self._min_confidence and gate.is_likely(chance)
        return _result(query, response, contexts, chance, passing)

    def _get_prompts(self) -> dict[str, Any]:
        return {}

    def _update_prompts(self, prompts_dict: dict[str, Any]) -> None:
        """There are no prompts to update: the profiles were fitted to one wording."""


async def _text_of(response: Any) -> str:
    """Return the text of a query engine's or a chat engine's response, streamed or not."""
    if isinstance(response, AsyncStreamingResponse):
        response = await response.get_response()
    elif isinstance(response, StreamingResponse):
        response = await asyncio.to_thread(response.get_response)
    return str(response.response or "")


def _scores_of(response: Any, text: str) -> Any:
    """A chat engine keeps the query engine's response, with its scores, among its sources."""
    if scores := (getattr(response, "metadata", None) or {}).get("smartsight"):
        return scores
    for source in reversed(getattr(response, "sources", ())):
        output = source.raw_output
        if scores := (getattr(output, "metadata", None) or {}).get("smartsight"):
            # A stream that the chat engine passed on has kept no text to compare with.
            is_same = not isinstance(output, Response) or str(output).strip() == text.strip()
            return scores if is_same or scores["accepted"] is False else None
    return None


def _result(
    query: str | None,
    response: str | None,
    contexts: Sequence[str] | None,
    score: float | None,
    passing: bool,
) -> EvaluationResult:
    feedback = f"The video {'supports' if passing else 'does not support'} this answer."
    return EvaluationResult(
        query=query,
        response=response,
        contexts=contexts,
        passing=passing,
        score=score,
        feedback=None if score is None else feedback,
    )
