"""Checking what a question presumes, before the model plays along with it."""

from dataclasses import replace

from smartsight.pipeline.call import Call
from smartsight.pipeline.plan import Replies
from smartsight.pipeline.probes import ModelProbes

# A thing is missing if the model's log-odds for it are under both of these. The first question
# finds small things such as a shirt, and the second is less apt to say yes to anything.
_NOT_THERE = -0.7
_NOT_SHOWN = -1.0


def with_premises_checked(call: Call, probes: ModelProbes) -> Call:
    """If a presumed thing is not there, the call's answer becomes a denial of it."""
    things = call.plan.presumed
    if not things or call.is_read_off or call.options.selection == "tac":
        return call
    margin, thing = min(zip(probes.is_there(things), things, strict=True))
    if margin >= _NOT_THERE or probes.check([thing])[0] >= _NOT_SHOWN:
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
