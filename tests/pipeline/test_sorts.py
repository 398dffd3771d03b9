"""Each sort of question, on drawn videos, with a model that sees red and nothing else."""

import json

import numpy as np
import pytest

from helpers import clips
from helpers.colours import write_colours
from helpers.long_clips import write_room
from smartsight import LoadError, Message, SmartSight, Tool, Trace, assess
from smartsight.pipeline.probes import ModelProbes

COLOURS = ["a blue wall", "a red wall"]


@pytest.fixture
def checks(monkeypatch):
    """The statements that the model was asked about. It says yes if they name red or a wall."""
    asked = []

    def check(_, statements):
        asked.extend(statements)
        return [6.0 if "red" in text or text == "wall" else -6.0 for text in statements]

    monkeypatch.setattr(ModelProbes, "check", check)
    monkeypatch.setattr(ModelProbes, "is_there", check)
    return asked


@pytest.fixture
def ask(seeing, checks, clip):
    return lambda question, **options: seeing.ask(clip, question, **options)


@pytest.mark.parametrize(
    "question",
    [
        "Which of these does the footage lack?",
        "One was left out of the clip. Which?",
        "Look closely. Pick the one that is not shown.",
    ],
)
def test_what_is_absent_is_the_choice_that_is_not_seen(ask, question):
    assert ask("Which of these is there?", choices=COLOURS).text == "a red wall"
    answer = ask(question, choices=COLOURS)
    assert answer.text == "a blue wall"
    assert answer.why_uncalibrated == "it is about what is absent"
    assert 0.7 < answer.confidence <= 0.8


def test_choices_keep_their_question(ask, checks):
    ask("What does the woman do?", choices=["cuts an onion on a board", "washes up"])
    assert checks[0] == "What does the woman do? cuts an onion on a board"


def test_none_of_these_leaves_the_models_own_choice(ask, checks):
    answer = ask("Which is shown?", choices=[*COLOURS, "None of these"])
    letters = [candidate.logprobs for candidate in answer.candidates]
    assert (answer.winner, answer.calibrated, checks) == (letters.index(max(letters)), False, [])


@pytest.mark.parametrize("seconds", [4, 40])
def test_order_is_read_off_the_timeline(seeing, tmp_path, seconds):
    video = write_colours(tmp_path / "a.avi", green=seconds, red=seconds, blue=seconds)
    earlier = seeing.ask(video, "Which of the two is on screen earlier?", choices=["blue", "red"])
    later = seeing.ask(video, "Which of the two do we see later?", choices=["blue", "red"])
    assert (earlier.text, later.text) == ("red", "blue")
    assert min(earlier.confidence, later.confidence) > 0.75


def test_order_within_one_scene_is_a_guess(seeing, tmp_path):
    video = write_room(tmp_path / "a.avi", 25)
    answer = seeing.ask(video, "Which happens first?", choices=["he sits down", "he waves"])
    assert answer.confidence == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("claim", "reason"),
    [
        ("There are exactly two red lamps.", "count"),
        ("The red triangle moves to the left.", "direction"),
        ("The red horse is shown before the boat.", "order"),
        ("Hay una red en la pared.", "English"),
    ],
)
def test_a_claim_that_the_model_cannot_check_is_never_likely(seeing, checks, clip, claim, reason):
    verdict = seeing.verify(clip, claim)
    assert 0.4 < verdict < 0.5
    assert reason in verdict.metadata()["why_uncalibrated"]
    assert reason in verdict.answer.to_html()
    assert not seeing.find(clip, claim)


def test_a_count_has_the_chance_of_a_guess(ask, says):
    assert ask("How many ducks swim past?", choices=list("2345")).confidence < 0.3
    says("Three ducks.")
    assert ask("How many ducks swim past?").confidence < 0.3


@pytest.mark.parametrize(("colour", "text"), [("red", "Yes."), ("blue", "No.")])
def test_a_question_and_its_claim_have_one_probability(seeing, ask, clip, says, colour, text):
    says("Yes." if text == "No." else "No.")
    answer = ask(f"Does the man wear a {colour} coat?")
    claim = seeing.verify(clip, f"The man wears a {colour} coat.")
    assert (answer.text, answer.calibrated) == (text, True)
    assert answer.confidence == pytest.approx(max(claim, 1 - claim))
    assert seeing.chance_of_yes(clip, f"Does the man wear a {colour} coat?") == claim


def test_a_denial_is_judged_by_what_it_denies(seeing, checks, clip):
    assert seeing.verify(clip, "No red car is parked.") < 0.3
    assert seeing.verify(clip, "No blue car is parked.") > 0.7


def test_detail_after_a_yes_is_judged_too(seeing, ask, says):
    question = "Is there a cat? If there is, describe it."
    says("Yes.")
    bare = ask(question)
    says("Yes, a tabby in a green hat.")
    detailed = ask(question)
    detail = assess(detailed.trace.detail, seeing.profile)
    assert detailed.kind == "yes_no"
    assert detailed.confidence == min(bare.confidence, detail.confidence)
    assert "tabby" in [span.text for span in detailed.spans]
    assert not detailed.calibrated


def test_a_no_that_is_part_of_an_answer_is_no_verdict(ask, says):
    says("No. 10 Downing Street")
    assert ask("Tell me the address.").kind == "open"


def test_a_covered_camera_is_not_a_no(seeing):
    answer = seeing.ask(np.zeros((4, 56, 56, 3), np.uint8), "Is there an intruder?")
    assert answer.text.startswith("I cannot tell")
    assert answer.confidence < 0.5


def test_a_false_premise_is_denied(seeing, ask, clip, says):
    says("Green.")
    assert ask("What colour is the wall?").text == "Green."
    *pieces, answer = seeing.stream(clips.turn(clip, "What colour is the hat?"))
    assert "".join(pieces) == answer.text == "I see no hat in the video."
    assert answer.kind == "open"
    saved = Trace.model_validate_json(answer.trace.model_dump_json())
    assert assess(saved, seeing.profile).confidence == answer.confidence > 0.5


def test_the_judge_of_a_follow_up_sees_the_earlier_turns(seeing, clip, monkeypatch):
    monkeypatch.setattr(ModelProbes, "yes_margin", lambda _, logits: float(logits[0]))
    answers = [
        seeing.chat(
            [
                *clips.turn(clip, "What is it?"),
                Message("assistant", thing),
                Message("user", "Is it big?"),
            ]
        )
        for thing in ("A cat.", "A bus.")
    ]
    assert answers[0].signals["self_check"] != answers[1].signals["self_check"]
    assert "earlier turns" in answers[0].why_uncalibrated


def test_a_model_without_a_profile_passes_no_high_gate(checkpoints, seeing, checks, clip):
    assert seeing.verify(clip, "A red car is parked.") > 0.9
    unknown = SmartSight(checkpoints["smolvlm"], device="cpu", num_frames=8)
    verdict = unknown.verify(clip, "A red car is parked.")
    assert 0.7 < verdict < 0.8
    assert verdict.answer.why_uncalibrated == "no profile was fitted for this model"


def test_without_the_classifier_the_model_chooses(engine, checks, clip, profile, monkeypatch):
    def fail(*_):
        raise LoadError("The hub is down.")

    options = profile(choice={"self_check": 9})
    monkeypatch.setattr("smartsight.models.auxiliary.load_classifier", fail)
    monkeypatch.setattr(engine._shared.auxiliary, "_lacks_classifier", False)
    answer = engine.ask(clip, "Which is missing?", choices=COLOURS, **options)
    assert (checks, answer.calibrated) == ([], False)


TAGS = {
    "type": "object",
    "properties": {
        "red_car": {"type": "boolean"},
        "dog": {"type": "boolean"},
        "brand": {"anyOf": [{"type": "string"}, {"type": "null"}]},
        "colour": {"$ref": "#/$defs/Colour"},
        "note": {"type": "string"},
    },
    "required": ["red_car", "dog", "brand", "colour", "note"],
    "$defs": {"Colour": {"enum": ["blue", "red"]}},
}
WRITTEN = {"red_car": False, "dog": True, "brand": "Acme", "colour": "blue", "note": "a tabby"}
DECIDED = WRITTEN | {"red_car": True, "dog": False, "brand": None, "colour": "red"}
ROOM = {"max_new_tokens": 200, "num_candidates": 1}


def test_booleans_enums_and_nulls_are_decided(seeing, ask, says):
    says(json.dumps(WRITTEN))
    answer = ask("Tag it.", response_schema=TAGS, **ROOM)
    assert json.loads(answer.text) == DECIDED
    assert answer.metadata()["fields"].keys() == DECIDED.keys()
    assert answer.confidence <= min(answer.fields.values())
    assert answer.fields["dog"] > 0.7
    assert {answer.text[span.start : span.end] for span in answer.spans} == {"a tabby"}
    saved = Trace.model_validate_json(answer.trace.model_dump_json())
    assert assess(saved, seeing.profile).fields == answer.fields


def test_a_forced_calls_arguments_are_decided_and_a_planners_are_not(ask, says):
    says(json.dumps({"name": "tag", "arguments": WRITTEN}))
    tools = [Tool(name="tag", parameters=TAGS), Tool(name="wave")]
    forced = ask("Tag it.", tools=tools, tool_choice="tag", **ROOM)
    assert forced.tool_calls[0].arguments == DECIDED
    assert forced.fields.keys() == DECIDED.keys()
    assert ask("Go.", tools=tools, tool_choice="any", **ROOM).tool_calls[0].arguments == WRITTEN


def test_a_boolean_that_denies_is_decided_by_what_it_denies(ask, says):
    says('{"safe": true}')
    safe = {"type": "boolean", "description": "No red car is parked."}
    schema = {"type": "object", "properties": {"safe": safe}, "required": ["safe"]}
    assert ask("Report.", response_schema=schema, **ROOM).text == '{"safe": false}'


def test_a_boolean_about_speech_is_decided_by_the_lines(seeing, talk, says):
    says('{"denmark": false, "spain": true}')
    flags = {
        name: {"type": "boolean", "description": f"The factory will move to {name.title()}."}
        for name in ("denmark", "spain")
    }
    schema = {"type": "object", "properties": flags, "required": list(flags)}
    question = "What does the speaker say about the factory?"
    answer = seeing.ask(talk, question, response_schema=schema, **ROOM)
    assert json.loads(answer.text) == {"denmark": True, "spain": False}
    assert answer.confidence == min(answer.fields.values()) > 0.5


def test_a_follow_up_is_not_proved_by_a_line_about_something_else(seeing, talk):
    earlier = [
        *clips.turn(talk, "What does the speaker say was sold?"),
        Message("assistant", "Bicycles."),
    ]
    answer = seeing.chat(
        [*earlier, Message("user", "Did the speaker say it will move to Denmark?")]
    )
    assert answer.confidence < 0.6


def test_a_value_that_the_user_gave_stands(ask, says):
    says(json.dumps(WRITTEN))
    answer = ask("Tag it. The brand is Acme, and it is blue.", response_schema=TAGS, **ROOM)
    assert json.loads(answer.text) == DECIDED | {"brand": "Acme", "colour": "blue"}


def test_no_decision_breaks_the_schema(ask, says):
    says('{"dog": true}')
    schema = {"type": "object", "properties": {"dog": {"const": True}}, "required": ["dog"]}
    assert ask("Tag it.", response_schema=schema, **ROOM).text == '{"dog": true}'
