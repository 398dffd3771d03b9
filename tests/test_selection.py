"""`selection="auto"`, the default. The tests of the paper cover "tac"."""

import pytest

from smartsight import Options
from smartsight.decoding.draft import Draft
from smartsight.decoding.selection import choose

PAUSED, SHORT, LONG = (4, None), (10, "stop"), (11, "stop")


@pytest.mark.parametrize(
    ("shapes", "scores", "winner"),
    [
        ([LONG, LONG, PAUSED], [1, 2, 3], 2),
        ([PAUSED, LONG, LONG], [1, 3, 2], 1),
        ([LONG, LONG], [1, 1], 0),  # although the other is more probable
        ([SHORT, LONG], [1, 2], 0),
        ([LONG, SHORT, LONG], [1, 3, 2], 2),
    ],
)
def test_greedy_wins_ties_and_short_answers(shapes, scores, winner):
    drafts = [
        Draft(n, None, [0] * length, [-1 / (n + 1)], finish_reason=reason)
        for n, (length, reason) in enumerate(shapes)
    ]
    assert choose(drafts, scores, Options()).index == winner


def test_the_first_candidate_is_the_greedy_answer_and_the_rest_are_samples(family_engine, clip):
    auto = family_engine.ask(clip, "What?", selection="auto", early_stop=False)
    paper = family_engine.ask(clip, "What?", selection="tac", early_stop=False)
    greedy = family_engine.ask(clip, "What?", temperature=0)
    tokens = [candidate.token_ids for candidate in auto.candidates]
    assert tokens == [greedy.token_ids, *(c.token_ids for c in paper.candidates[1:])]
