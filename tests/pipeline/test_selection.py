"""`selection="auto"`, the default. The tests of the paper cover "tac"."""

import pytest

from smartsight.confidence.rules import by_rule

SHORT, LONG = True, False


@pytest.mark.parametrize(
    ("rule", "short", "winner"),
    [
        ("tac", [LONG, LONG, LONG], 2),
        ("tac", [LONG, LONG, SHORT], 1),
        ("tac", [SHORT, LONG, LONG], 0),
        ("greedy", [LONG, LONG, LONG], 0),
        ("agreement", [LONG, LONG, LONG], 0),  # a tie
        ("support", [LONG, LONG, LONG], 1),
    ],
)
def test_greedy_wins_ties_and_short_answers(rule, short, winner):
    signals = {"tac": [1, 2, 3], "agreement": [0.5, 0.5, 0.1], "image_text": [-9, -5, -4]}
    assert by_rule(rule, short, signals) == winner


def test_a_measured_rule_compares_openings_and_finishes_the_winner(engine, clip, profile, says):
    says("owl hoots at night", "red cat sat down", "big cat sat up", "red cat ran off")
    answer = engine.ask(clip, "What?", num_candidates=4, **profile("agreement"))
    assert answer.text == "red cat sat down"
    assert [c.text for c in answer.candidates][::2] == ["owl hoots at", "big cat sat"]
    assert engine.ask(clip, "What?", num_candidates=4, **profile("greedy")).winner == 0


def test_a_greedy_yes_or_no_wins_without_waiting_for_its_rivals(engine, clip, profile, says):
    says("No, it is an owl.", "Yes, a red cat.", "Yes, a red cat.")
    answer = engine.ask(clip, "Is it a cat?", num_candidates=3, **profile("agreement"))
    assert [c.text for c in answer.candidates] == ["No, it is an owl.", "Yes", "Yes"]


def test_tac_is_the_paper_under_any_profile(engine, clip, profile):
    answer = engine.ask(clip, "What?", **profile("agreement") | {"selection": "tac"})
    assert answer.candidates == engine.ask(clip, "What?").candidates


def test_the_first_candidate_is_the_greedy_answer_and_the_rest_are_samples(family_engine, clip):
    auto = family_engine.ask(clip, "What?", selection="auto", early_stop=False)
    paper = family_engine.ask(clip, "What?", selection="tac", early_stop=False)
    greedy = family_engine.ask(clip, "What?", temperature=0)
    tokens = [candidate.token_ids for candidate in auto.candidates]
    assert tokens == [greedy.token_ids, *(c.token_ids for c in paper.candidates[1:])]
