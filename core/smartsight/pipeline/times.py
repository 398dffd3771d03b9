"""Answers to "When?" and "How long?". The model invents times, so these come from the timeline."""

from collections.abc import Sequence
from dataclasses import replace

from smartsight.base.clock import clock
from smartsight.pipeline.plan import Plan, Replies, View
from smartsight.pipeline.question import Question
from smartsight.trace import Grounds

NOT_FOUND = "I did not find that in the video."


def of_length(question: Question, plan: Plan) -> Plan:
    [(start_s, end_s, duration_s)] = plan.extents
    text = f"The video is {_spelt(duration_s)} long."
    if end_s - start_s < duration_s - 0.05:
        text += f" The range from {clock(start_s)} to {clock(end_s)} is {_spelt(end_s - start_s)}."
    return replace(
        plan,
        views=((View(start_s, end_s, 1),),),
        grounds=Grounds(certainty=question.certainty),
        statement=question.text,
        replies=Replies(text, text),
    )


def of_events(question: Question, spans_s: Sequence[tuple[float, float]], plan: Plan) -> Plan:
    ranges = ", and ".join(f"from {clock(start_s)} to {clock(end_s)}" for start_s, end_s in spans_s)
    text = f"{ranges.capitalize()}."
    if question.form == "duration":
        text = f"About {_spelt(sum(end_s - start_s for start_s, end_s in spans_s))}, {ranges}."
    return replace(plan, statement=question.statement, replies=Replies(NOT_FOUND, text))


def _spelt(length_s: float) -> str:
    """As in "1 hour 5 minutes 3 seconds"."""
    minutes, seconds = divmod(round(length_s, 1) if length_s < 10 else round(length_s), 60)
    amounts = {"hour": minutes // 60, "minute": minutes % 60, "second": seconds}
    parts = [f"{n:g} {unit}{'' if n == 1 else 's'}" for unit, n in amounts.items() if n]
    return " ".join(parts) or "under a tenth of a second"
