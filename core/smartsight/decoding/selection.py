"""Which candidates are drawn, and which of them wins.

"tac" is the paper. "auto" makes the first candidate the greedy answer, and keeps that answer unless
attention has enough tokens to speak against it.
"""

from collections.abc import Sequence

from smartsight.decoding.draft import Draft
from smartsight.options import Options
from smartsight.scoring import best_candidate

# A word, a letter or a short phrase. Such answers differ in an attention row or two, so choosing
# among them by TAC would be a random draw.
SHORT_ANSWER_TOKENS = 10


def temperatures(options: Options, has_video: bool) -> list[float]:
    """One for each candidate."""
    # Without a video there is no score to choose by, and greedy candidates are all alike.
    if not has_video or not options.temperature:
        return [options.temperature]
    first = 0.0 if options.selection == "auto" else options.temperature
    return [first] + [options.temperature] * (options.num_candidates - 1)


def choose(drafts: Sequence[Draft], scores: Sequence[float], options: Options) -> Draft:
    if options.selection == "tac":
        return _best(drafts, scores)
    greedy = drafts[0]
    rivals = [d for d in drafts if scores[d.index] > scores[0] and not _is_short(d)]
    return _best(rivals, scores) if rivals and not _is_short(greedy) else greedy


def _best(drafts: Sequence[Draft], scores: Sequence[float]) -> Draft:
    logprobs = [sum(draft.logprobs) for draft in drafts]
    return drafts[best_candidate([scores[draft.index] for draft in drafts], logprobs)]


def _is_short(draft: Draft) -> bool:
    return draft.finish_reason is not None and len(draft.token_ids) <= SHORT_ANSWER_TOKENS
