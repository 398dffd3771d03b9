"""What the classifier makes of wordings that are not among its examples."""

import pytest
import torch

from smartsight import Options
from smartsight.language import words
from smartsight.models import intent, ridge

SORTS = {
    "absence": [
        "Which of these does the footage lack?",
        "Which safety gear did the worker forget?",
        "Pick the fruit you cannot find.",
        "No bus stops here.",
    ],
    "first": ["Which of the two is on screen earlier?"],
    "last": ["Which vehicle do we see later?"],
    "sequence": ["The horse is shown before the boat."],
    "count": ["How many ducks swim past?", "There are exactly two lamps."],
    "direction": ["Which way is the crowd walking?", "The triangle moves to the left."],
    "reason": ["Why did the shelf break?"],
    "foreign": ["¿Hay un conejo en el vídeo?", "Welches Werkzeug fehlt?", "猫がいますか"],
    "general": ["Which caption fits best?"],
    "presence": ["What is the farmer driving?", "Two boys ride scooters.", "Is the kettle on?"],
}


@pytest.fixture
def classifier(real_text_models):
    return real_text_models.classifier(Options().text_model).result()


@pytest.mark.parametrize(("sort", "text"), [(s, t) for s, texts in SORTS.items() for t in texts])
def test_the_sort_of_a_question(classifier, sort, text):
    assert text not in ridge.read_examples("sorts")[0]
    assert classifier.intent(text).sort == sort


@pytest.mark.parametrize(
    ("question", "statement"),
    [
        ("Does the forklift hit the shelf?", "The forklift hits the shelf."),
        ("Is there a flash after 1:30?", "There is a flash after 1:30."),
        ("Is the fire exit blocked?", "The fire exit is blocked."),
        ("is anybody lying on the floor", "Somebody is lying on the floor."),
        ("Is it true that a man shows a chart on a screen?", "A man shows a chart on a screen."),
        ("Does the man not wear a hat?", "The man does not wear a hat."),
        ("Isn't that a dog?", None),
        ("", None),
    ],
)
def test_a_question_becomes_a_statement(classifier, question, statement):
    assert classifier.as_statement(question) == statement


@pytest.mark.parametrize(
    ("question", "things"),
    [
        ("What color is the woman's handbag?", ["woman", "handbag"]),
        ("Which logo is on the cap?", ["cap"]),
        ("What is the genre of the film?", []),
        ("Describe what happens in this video in detail.", []),
    ],
)
def test_what_a_question_presumes(classifier, question, things):
    assert classifier.presumed(question) == things


@pytest.mark.parametrize(
    ("text", "denied"),
    [
        ("A man without a helmet rides a bike.", {"helmet"}),
        ("It is sunny. A jogger without headphones passes a bench.", {"headphon"}),
        ("A boat without red sails crosses the lake.", {"red", "sail"}),
        ("Nobody throws a stone.", {"throw", "stone"}),
    ],
)
def test_how_far_a_denial_reaches(classifier, text, denied):
    found = words.assertions(text, beyond=classifier.beyond_denials(text))
    assert {key[4:] for key in found if key.startswith("not ")} == denied


def test_which_choices_can_be_looked_for(classifier):
    assert classifier.are_things(["a tractor", "green", "a boy climbs a tree"])
    assert not classifier.are_things(["a tractor", "None of those"])


def test_the_shipped_heads_are_those_of_the_examples(classifier):
    """If this fails, run tools/fit_heads.py."""
    fitted = intent.fit_heads(classifier.encoder)
    assert fitted.keys() == classifier.heads.keys()
    for name, head in intent.shipped_heads().items():
        assert torch.equal(classifier.heads[name], head)
        assert (fitted[name] - head).norm() < 0.01 * head.norm()
