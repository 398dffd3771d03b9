"""Whether a claim or a choice is settled by a first look at a few of the frames."""

from collections.abc import Sequence

from smartsight.answer import Answer
from smartsight.confidence import gate
from smartsight.pipeline.call import Call
from smartsight.pipeline.evidence import Shown


def needs_more_frames(call: Call, evidence: Sequence[Shown], answer: Answer) -> bool:
    """True after a glance that leaves any doubt. Its answer is then thrown away."""
    if not call.glance or (stands_for_all := evidence[0].stands_for_all) is None:
        return False
    if not answer.calibrated:  # its confidence cannot say that it is sure
        return True
    chance = answer.confidence or 0
    is_sure = chance >= call.glance.sure and (
        not call.is_gated or gate.accepts(answer, call.options)
    )
    # Seeing a thing once shows that it is there.
    if is_sure and call.task != "answer":
        return False
    # To deny it, or to rule out the other choices, the other frames have to show nothing new.
    is_surely_false = call.task != "answer" and chance <= 1 - call.glance.sure
    return not ((is_sure or is_surely_false) and stands_for_all)
