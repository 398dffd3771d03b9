"""Checking what a question presumes, before the model plays along with it."""

from dataclasses import replace

from smartsight.pipeline.call import Call
from smartsight.pipeline.plan import Replies
from smartsight.pipeline.probes import ModelProbes

_MISSING = -1.0  # the model's log-odds for a thing, below which it is taken not to be there


def with_premises_checked(call: Call, probes: ModelProbes) -> Call:
    """If a presumed thing is not there, the call's answer becomes a denial of it."""
    things = call.plan.presumed
    if not things or call.is_read_off or call.options.selection == "tac":
        return call
    margin, thing = min(zip(probes.check(things), things, strict=True))
    if margin >= _MISSING:
        return call
    text = f"I see no {thing} in the video."
    plan = replace(
        call.plan,
        sort="presence",
        statement=thing,
        missing=thing,
        replies=Replies(text, text),
        grounds=call.plan.grounds.model_copy(update={"is_denial": True}),
    )
    return replace(call, plan=plan)
