"""What the model said in one attempt, and how that becomes an `Answer`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor

from smartsight.answer import Answer, Candidate, Usage
from smartsight.confidence.assessment import Assessment
from smartsight.confidence.blank import cannot_see
from smartsight.confidence.gate import is_likely
from smartsight.confidence.profile import WORD_SUPPORT
from smartsight.confidence.signals import SIGNALS
from smartsight.language.fields import Field
from smartsight.messages import ToolCall, last_question, videos_in
from smartsight.pipeline.completion import Completion
from smartsight.pipeline.context import Context
from smartsight.runtime.prefill import Prefix
from smartsight.scoring import Tac
from smartsight.trace import Kind, Trace

_CANNOT_TELL = "I cannot tell, as the video shows nothing."
_DERIVED_TITLES = {
    WORD_SUPPORT: "Support for its words",
    "windows": "The number of windows searched",
    "scene_match": "Match with the scene (SigLIP)",
}


class Partial(NamedTuple):
    """All that has been written so far, and that no later token can take back."""

    reasoning: str
    text: str


class Decision(NamedTuple):
    """A JSON value that was decided by side questions."""

    field: Field  # as the model wrote it
    growth: int  # how many characters longer the value has become
    trace: Trace


@dataclass(frozen=True)
class Reply:
    candidates: tuple[Candidate, ...]
    winner: int
    tac: Tac | None
    usage: Usage
    first_logits: Tensor  # of its first token
    completions: Sequence[Completion] = ()  # none if it was read off one token
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    decisions: Sequence[Decision] = ()


def usage_of(prefix: Prefix, output_tokens: int, reasoning_tokens: int = 0) -> Usage:
    return Usage(
        input_tokens=len(prefix.prompt),
        cached_input_tokens=prefix.cached_tokens,
        output_tokens=output_tokens,
        reasoning_tokens=reasoning_tokens,
    )


def to_answer(
    reply: Reply, context: Context, trace: Trace | None, assessment: Assessment | None
) -> Answer:
    call = context.call
    scores: dict[str, Any] = dict(vars(assessment)) if assessment else {}
    scores["calibrated"] = assessment is not None and assessment.calibrated
    index = scores.pop("choice", None)
    # The profile can pick only among given choices.
    if index is None or reply.completions or len(reply.candidates) == 1:
        index = reply.winner
    candidates = reply.candidates
    kind: Kind = trace.kind if trace else "choice" if call.is_read_off else "open"
    if call.plan.replies and not call.plan.replies.is_verdict:
        kind = "open"
        index = int(is_likely(scores["confidence"]))
    text = candidates[index].text
    if trace and call.plan.replies and call.plan.replies.is_verdict and cannot_see(trace):
        kind = "open"
        text = _CANNOT_TELL
    if reply.tool_calls:
        scores.pop("spans", None)  # they point into text that the call replaces
        scores["fields"] = {
            path.removeprefix("arguments."): chance
            for path, chance in scores.get("fields", {}).items()
            if path != "name"
        }
    titles = {name: signal.title for name, signal in SIGNALS.items()}
    return Answer(
        text="" if reply.tool_calls else text,
        reasoning=reply.reasoning,
        tool_calls=reply.tool_calls,
        kind=kind,
        tac=reply.tac,
        seed=call.seed,
        finish_reason=candidates[index].finish_reason or "stop",
        usage=reply.usage,
        candidates=candidates,
        winner=index,
        times_s=tuple(time_s for video in context.videos for time_s in video.layout.times_s),
        segment_starts=context.segment_starts,
        evidence=call.plan.evidence,
        coverage=call.plan.grounds.coverage if context.videos else None,
        ranges_s=tuple(extent[:2] for extent in call.plan.extents),
        trace=trace,
        question=last_question(call.messages),
        video_names=tuple(video.name for video in videos_in(call.messages)),
        pictures=tuple(preview for video in context.videos for preview in video.previews),
        signal_titles=titles | _DERIVED_TITLES,
        **scores,
    )
