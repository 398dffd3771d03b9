"""A saved trace and a profile are enough to compute an answer's confidence again."""

import pytest

from helpers import clips
from smartsight import InputError, Trace, assess

TEXTS = {"yes_no": ["Yes."], "open": ["A red cat naps.", "A cat runs.", "An owl flies."]}
VIDEO = clips.scenes((9, 6, 9))  # It has enough frames for each attempt to see new ones.
RETRIES = {"max_attempts": 3, "min_confidence": 1, "on_low_confidence": "flag"}


@pytest.fixture(params=["choice", "yes_no", "claim", "open"])
def kind(request):
    return request.param


@pytest.fixture
def ask(engine, says, kind):
    """Asks the question that gets an answer of this kind."""
    says(*TEXTS.get(kind, ["Unused."]))
    calls = {
        "choice": lambda **o: engine.ask(VIDEO, "Which?", choices=["a cat", "a dog"], **o),
        "yes_no": lambda **o: engine.ask(VIDEO, "Is it red?", **o),
        "claim": lambda **o: engine.verify(VIDEO, "A cat sits.", **o).answer,
        "open": lambda **o: engine.ask(VIDEO, "What?", **o),
    }
    return calls[kind]


def saved_and_loaded(trace):
    return Trace.model_validate_json(trace.model_dump_json())


@pytest.mark.parametrize("selection", ["auto", "tac"])
def test_a_saved_trace_gives_the_answers_confidence(engine, ask, kind, selection):
    answer = ask(selection=selection)
    assessment = assess(saved_and_loaded(answer.trace), engine.profile)
    assert answer.kind == kind
    assert assessment.confidence == answer.confidence
    assert assessment.calibrated == answer.calibrated
    assert assessment.drivers == answer.drivers
    assert assessment.spans == answer.spans


def test_a_saved_trace_gives_the_confidence_after_retries(engine, ask):
    answer = ask(selection="auto", num_frames=2, **RETRIES)
    assert answer.attempts == 3
    assert assess(saved_and_loaded(answer.trace), engine.profile).confidence == answer.confidence


def test_a_retrys_trace_holds_the_attempts_that_are_pooled(engine):
    answer = engine.verify(VIDEO, "It moves.", num_frames=2, **RETRIES).answer
    trace = saved_and_loaded(answer.trace)
    assert len(trace.earlier) == 2
    alone = trace.model_copy(update={"earlier": ()})
    assert assess(alone, engine.profile).confidence != answer.confidence


def test_an_answer_with_no_trace_cannot_be_assessed(engine):
    with pytest.raises(InputError, match="takes a Trace"):
        assess(None, engine.profile)
