"""Which candidates are drawn, how far they are written, and which of them wins.

"tac" is the paper. "auto" makes the first candidate the greedy answer, and follows the rule that
the model's profile names.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from smartsight.confidence.profile import Profile, Rule
from smartsight.decoding.draft import Draft
from smartsight.language import replies
from smartsight.options import Options
from smartsight.scoring import best_candidate

# A word, a letter or a short phrase. Such answers differ in an attention row or two, so choosing
# among them by TAC would be a random draw.
SHORT_ANSWER_TOKENS = 10
# Rules that read the candidates' text compare this much of it: a sentence or two.
COMPARED_TOKENS = 40
_RULE_SIGNALS: dict[Rule, tuple[str, ...]] = {
    "greedy": (),
    "tac": ("tac",),
    "agreement": ("agreement",),
    "support": ("agreement", "image_text"),
}


def temperatures(options: Options, has_video: bool) -> list[float]:
    """One for each candidate."""
    # Without a video there is no score to choose by, and greedy candidates are all alike.
    if not has_video or not options.temperature:
        return [options.temperature]
    first = 0.0 if options.selection == "auto" else options.temperature
    return [first] + [options.temperature] * (options.num_candidates - 1)


@dataclass(frozen=True)
class Selection:
    options: Options
    profile: Profile
    question: str
    # By the greedy text, which every rival asks about at every step.
    _closed: dict[str, bool] = field(default_factory=dict, init=False)

    def pauses(self, draft: Draft, greedy: Draft) -> bool:
        """Whether a draft has gone far enough to be compared."""
        if not self.options.early_stop:
            return False
        if greedy.is_json and self.options.selection == "auto":
            # The greedy one wins, and its rivals have to reach its last field to have an opinion.
            extra = len(draft.token_ids) - len(greedy.token_ids)
            return greedy.finish_reason is not None and extra >= SHORT_ANSWER_TOKENS
        if not (limit := self._compared_tokens):
            return draft.vav_token is not None
        if _is_short(greedy):  # it has won, and its rivals only have to show if they agree
            limit = 2 * SHORT_ANSWER_TOKENS
        return draft.answer_tokens >= limit or self.is_closed(greedy)

    def choose(self, drafts: Sequence[Draft], measure: Callable[[str], Sequence[float]]) -> Draft:
        """`measure` gives a signal's value for each draft."""
        if len(drafts) == 1:
            return drafts[0]
        if self.options.selection == "tac":
            logprobs = [sum(draft.logprobs) for draft in drafts]
            return drafts[best_candidate(measure("tac"), logprobs)]
        if drafts[0].is_json:  # the greedy one, unless it has looped until its tokens ran out
            return next((d for d in drafts if d.is_json and d.finish_reason == "stop"), drafts[0])
        if self._compared_tokens and self.is_closed(drafts[0]):
            return drafts[0]
        return drafts[
            by_rule(
                self.profile.rule, [_is_short(draft) or draft.is_json for draft in drafts], measure
            )
        ]

    @property
    def _compared_tokens(self) -> int | None:
        return self.profile.compared_tokens if self.options.selection == "auto" else None

    def is_closed(self, greedy: Draft) -> bool:
        """A yes, a no or a letter. Shared words say nothing about which of those is right."""
        text = greedy.stream.text + ("" if greedy.finish_reason else "x")  # "No" may become "None"
        if text not in self._closed:
            named = replies.chosen(text, replies.listed_choices(self.question)) is not None
            self._closed[text] = named or replies.verdict(self.question, text) is not None
        return self._closed[text]


def by_rule(rule: Rule, short: Sequence[bool], measure: Callable[[str], Sequence[float]]) -> int:
    """The winner's index. The first candidate is the greedy one, and wins ties."""
    if short[0]:
        return 0
    scores = sum(
        (_standardized(measure(name)) for name in _RULE_SIGNALS[rule]), np.zeros(len(short))
    )
    return int(np.where(short, -np.inf, scores).argmax())


def is_short(token_count: int, finished: bool) -> bool:
    return finished and token_count <= SHORT_ANSWER_TOKENS


def _is_short(draft: Draft) -> bool:
    return is_short(len(draft.token_ids), draft.finish_reason is not None)


def _standardized(values: Sequence[float]) -> NDArray[np.float64]:
    """So that signals add up with no weight to fit."""
    array = np.asarray(values, np.float64)
    result: NDArray[np.float64] = (array - array.mean()) / (array.std() or 1)
    return result
