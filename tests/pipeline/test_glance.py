"""A first look at a few frames, and when it settles a claim or a choice."""

import math

import numpy as np
import pytest

from helpers import clips
from smartsight import Message, SmartSight, Video
from smartsight.confidence.profile import Formula, Glance, Profile
from smartsight.media import identity

FEW, ALL = 3, 8
ONE_SCENE = np.stack([np.roll(clips.scenes((1,))[0], shift, 1) for shift in range(ALL)])
MANY_SCENES = np.stack([np.full((84, 112, 3), 40, np.uint8)] * ALL)
for number, frame in enumerate(MANY_SCENES):
    frame[:60] = [255 * (number >> bit & 1) for bit in range(3)]


@pytest.fixture
def believing(checkpoints, tmp_path):
    """An engine that gives every claim this probability, and is sure from `sure` up."""

    def build(chance, sure=0.85, examples=50):
        engine = SmartSight(checkpoints["smolvlm"], device="cpu")
        formula = Formula(base=math.log(chance / (1 - chance)), terms={}, examples=examples)
        path = tmp_path / "profile.json"
        Profile(
            model="tiny",
            weights=engine.fingerprint,
            settings=engine.settings,
            encoder="none",
            rule="greedy",
            formulas={"claim": formula, "choice": formula},
            glance=Glance(frames=FEW, sure=sure, usual_attention=(1, 1, 1)),
        ).save(path)
        engine.cache.clear()
        return SmartSight(checkpoints["smolvlm"], device="cpu", calibration=path, max_new_tokens=2)

    return build


def frames_seen(engine, video, claim="A ball.", **options):
    return len(engine.verify(video, claim, **options).answer.times_s)


@pytest.mark.parametrize(
    ("chance", "video", "seen"),
    [
        (0.9, ONE_SCENE, FEW),
        (0.9, MANY_SCENES, FEW),
        (0.1, ONE_SCENE, FEW),
        (0.1, MANY_SCENES, ALL),
        (0.8, ONE_SCENE, ALL),
        (0.2, ONE_SCENE, ALL),
    ],
    ids=["true", "true in one scene", "false", "false so far", "likely", "unlikely"],
)
def test_a_glance_settles_only_what_it_can(believing, chance, video, seen):
    assert frames_seen(believing(chance), video) == seen


@pytest.mark.parametrize(
    "options",
    [
        {"num_frames": ALL},
        {"selection": "tac"},
        {"min_tac": 0.0},
        {"min_confidence": 0.95},
    ],
    ids=str,
)
def test_options_that_need_every_frame_get_them(believing, options):
    assert frames_seen(believing(0.9), ONE_SCENE, **options) == ALL


def test_a_confidence_that_only_ranks_settles_nothing(believing):
    assert frames_seen(believing(0.9, examples=0), ONE_SCENE) == ALL


def test_a_choice_in_doubt_gets_every_frame(believing):
    answer = believing(0.9).ask(ONE_SCENE, "What is it?", choices=["a cat", "a dog"])
    assert len(answer.times_s) == ALL


def test_a_choice_takes_no_glance_that_could_not_settle_it(believing):
    seen = []
    believing(0.9).ask(MANY_SCENES, "What?", choices=["a cat", "a dog"], on_progress=seen.append)
    assert {progress.total for progress in seen if progress.stage == "encoding"} == {ALL}


def test_open_questions_get_every_frame(believing):
    assert len(believing(0.9).ask(ONE_SCENE, "What happens?").times_s) == ALL


def test_two_videos_get_every_frame(believing):
    turn = Message("user", [Video(ONE_SCENE), Video(MANY_SCENES), "Which?"])
    assert len(believing(0.9).chat([turn], choices=["one", "two"]).times_s) == 2 * ALL


def test_a_video_of_few_frames_is_asked_once(believing):
    assert frames_seen(believing(0.5), ONE_SCENE[:2]) == 2


def test_a_glance_in_doubt_leaves_no_mark_on_the_answer(believing):
    engine = believing(0.6)
    after_a_glance = engine.verify(MANY_SCENES, "A ball.", min_confidence=0.5).answer
    engine.cache.clear()
    direct = engine.verify(MANY_SCENES, "A ball.", min_confidence=0.5, num_frames=ALL).answer
    assert after_a_glance.trace == direct.trace
    assert after_a_glance.attempts == 1


def test_a_settled_claim_has_a_moment(believing):
    answer = believing(0.9).verify(ONE_SCENE, "A ball.").answer
    assert answer.moment_s in answer.times_s


def test_a_file_is_read_once_for_both_looks_and_later_claims(believing, clip, monkeypatch):
    reads, sample = [], Video.sample
    monkeypatch.setattr(identity, "SETTLED_NS", 0)
    monkeypatch.setattr(Video, "sample", lambda *given: reads.append(1) or sample(*given))
    engine = believing(0.6)
    engine.verify(clip, "A ball.")
    engine.verify(clip, "A dog.")
    assert len(reads) == 1
