"""Searching a long video's frames, and how sure the result may be."""

import json
import re
import threading

import numpy as np
import pytest

from helpers import clips
from helpers.colours import write_colours
from helpers.long_clips import FLASH, room, write_room
from smartsight import CancelledError, InputError, LoadError, Message, Trace, Video, assess


@pytest.fixture
def hall(tmp_path):
    return write_room(tmp_path / "hall.avi", 200, [123])


@pytest.fixture
def empty_hall(tmp_path):
    return write_room(tmp_path / "empty.avi", 200)


def holds(span, time_s):
    return span.start_s <= time_s < span.end_s and span.end_s - span.start_s <= 24


@pytest.mark.parametrize("source", ["path", "bytes", "array", "range"])
def test_a_brief_event_is_found_in_the_videos_own_times(seeing, hall, source):
    video = {
        "path": Video(hall),
        "bytes": Video(hall.read_bytes()),
        "array": Video(room(200, [123]), fps=2),
        "range": Video(hall, start_s=71.3, end_s=180),
    }[source]
    verdict = seeing.verify(video, FLASH)
    assert verdict > 0.8
    assert holds(verdict.answer.evidence[0], 125)
    assert not verdict.answer.calibrated


def test_a_family_that_merges_frames_searches_too(seeing, checkpoints, hall):
    verdict = type(seeing)(checkpoints["qwen"], num_frames=8).verify(hall, FLASH)
    assert holds(verdict.answer.evidence[0], 125)


def test_yes_and_no_follow_the_search(seeing, hall, empty_hall):
    answers = [seeing.ask(video, "Does a light flash?") for video in (hall, empty_hall)]
    assert [(a.text, a.kind, a.coverage) for a in answers] == [
        ("Yes.", "yes_no", 1),
        ("No.", "yes_no", 1),
    ]
    assert all(answer.confidence > 0.8 for answer in answers)
    assert seeing.chance_of_yes(empty_hall, "Does a light flash?") == pytest.approx(
        1 - answers[1].confidence
    )


@pytest.mark.parametrize(
    "options", [{"max_windows": 2}, {"evidence": "even"}, {"selection": "tac"}]
)
def test_a_denial_is_only_as_sure_as_its_coverage(seeing, empty_hall, options):
    verdict = seeing.verify(empty_hall, FLASH, **options)
    assert verdict.answer.coverage < 0.25
    assert 0.3 < verdict < 0.5
    assert seeing.verify(empty_hall, FLASH) < 0.1


def test_even_sampling_builds_no_timeline(seeing, hall, colours):
    for options in ({"evidence": "even"}, {"selection": "tac"}):
        assert seeing.ask(hall, "What?", **options).times_s == Video(hall).sample(8).times_s
    assert colours.pictures_seen == 0


@pytest.mark.parametrize(
    "claim", ["No light flashes.", "The light never flashes.", "Nothing flashes."]
)
def test_a_negative_claim_is_refuted_by_one_window(seeing, hall, empty_hall, claim):
    assert seeing.verify(hall, claim) < 0.2
    assert seeing.verify(empty_hall, claim) > 0.8
    assert seeing.verify(empty_hall, claim, max_windows=2) < 0.55


def test_seeing_a_thing_once_does_not_show_that_it_always_holds(seeing, tmp_path):
    often = write_room(tmp_path / "often.avi", 400, range(0, 396, 5))
    assert seeing.verify(often, "The light stays on the whole time.") < 0.55


def test_more_windows_do_not_add_up_to_a_yes(seeing, tmp_path, monkeypatch):
    monkeypatch.setattr("smartsight.pipeline.probes.ModelProbes.yes_margin", lambda *_: 0.3)
    short, long = (write_room(tmp_path / f"{s}.avi", s) for s in (20, 200))
    assert seeing.verify(short, FLASH) > 0.5 > seeing.verify(long, FLASH)


def test_what_does_not_change_is_examined_once(seeing, tmp_path, colours):
    video = write_room(tmp_path / "night.avi", 1200, [705], moving_s=(700, 715))
    verdict = seeing.verify(video, FLASH, max_windows=8)
    assert (verdict > 0.8, verdict.answer.coverage) == (True, 1)
    assert colours.pictures_seen < 20


def test_an_open_question_is_shown_its_scene_and_a_general_one_all(seeing, tmp_path):
    video = write_colours(tmp_path / "colours.avi", red=50, green=10, blue=50)
    about_one = seeing.ask(video, "What is the green thing holding?", max_new_tokens=2)
    assert all(50 <= time_s < 60 for time_s in about_one.times_s)
    about_all = seeing.ask(video, "Describe this video.", max_new_tokens=2)
    assert about_all.times_s == Video(video).sample(8).times_s


def test_only_where_scenes_differ_does_siglip_weigh_in(seeing, hall, tmp_path):
    scenes = write_colours(tmp_path / "colours.avi", red=15, green=15, blue=15)
    pushes = [
        seeing.verify(video, "A green thing is there.").answer.drivers for video in (hall, scenes)
    ]
    assert pushes[0]["scene_match"] == 0
    assert pushes[1]["scene_match"] > 1


def test_times_are_read_off_the_timeline(seeing, hall, empty_hall):
    assert (
        seeing.ask(hall, "How long is this video?").text
        == "The video is 3 minutes 20 seconds long."
    )
    assert seeing.ask(hall, "When does the light flash?").text.startswith("From 2:0")
    assert seeing.ask(hall, "For how long is the light on?").text.startswith(("About 3", "About 4"))
    missing = seeing.ask(empty_hall, "When does the light flash?")
    assert (missing.text, missing.confidence < 0.2) == ("I did not find that in the video.", True)


def test_when_gives_every_occurrence(seeing, tmp_path):
    text = seeing.ask(
        write_room(tmp_path / "a.avi", 100, [12, 72]), "When does the light first flash?"
    ).text
    assert re.fullmatch(r"From 0:1[12].\d to 0:1[56].\d, and from 1:1[12].\d to 1:1[56].\d.", text)


def test_an_empty_question_is_about_the_whole_video(seeing, hall):
    assert seeing.ask(hall, " ", max_new_tokens=2).times_s == Video(hall).sample(8).times_s


def test_a_short_clip_gets_real_times_and_no_timeline(seeing, tmp_path, colours):
    video = write_room(tmp_path / "short.avi", 16, [8])
    assert seeing.ask(video, "When does the light flash?").text == "From 0:08.0 to 0:12.0."
    answer = seeing.ask(video, "What color is the wall?", max_new_tokens=2)
    assert answer.metadata()["evidence"] == [
        {"source": "frames", "start_s": 0, "end_s": 16, "text": ""}
    ]
    assert (answer.coverage, colours.pictures_seen) == (1, 0)


def test_only_a_long_video_needs_the_text_model(seeing, hall, clip, monkeypatch):
    def offline(*_):
        raise LoadError("It is not in the cache.")

    monkeypatch.setattr("smartsight.models.auxiliary.load_classifier", offline)
    monkeypatch.setattr(seeing._model().auxiliary, "_lacks_classifier", False)
    assert seeing.ask(clip, "What?", max_new_tokens=2).token_ids
    with pytest.raises(LoadError):
        seeing.ask(hall, "What?")


def test_a_saved_trace_gives_the_same_confidence(seeing, hall):
    for answer in (seeing.verify(hall, FLASH).answer, seeing.ask(hall, "Does a light flash?")):
        trace = Trace.model_validate_json(answer.trace.model_dump_json())
        assert assess(trace, seeing.profile).confidence == answer.confidence
        json.dumps(answer.metadata(), allow_nan=False)


def test_a_stream_and_a_second_video_get_their_evidence(seeing, hall, clip):
    *pieces, answer = seeing.stream(
        [Message("user", [Video(clip), Video(hall), "Does a light flash?"])]
    )
    assert pieces == ["Yes."]
    assert [item.video for item in answer.evidence] == [0, 1]


def test_find_gives_each_event_once(seeing, tmp_path, empty_hall):
    moments = seeing.find(
        write_room(tmp_path / "thrice.avi", 200, [20, 98, 170]), FLASH, max_windows=1
    )
    assert [holds(m, t) for m, t in zip(moments, (22, 100, 172), strict=True)] == [True] * 3
    nothing = seeing.find(empty_hall, FLASH, min_confidence=0.6)
    assert (nothing, nothing.accepted, 0 < nothing.chance < 0.1) == ([], False, True)
    with pytest.raises(InputError, match="states nothing"):
        seeing.find(empty_hall, " ")


def test_find_lists_nothing_for_a_denial_that_it_cannot_turn_round(seeing, hall, monkeypatch):
    monkeypatch.setattr("smartsight.pipeline.support.denied_by", lambda *_: None)
    moments = seeing.find(hall, "No light ever flashes.")
    assert (list(moments), moments.chance) == ([], 0.45)


@pytest.mark.parametrize("stage", ["scanning", "searching"])
def test_find_reports_progress_and_can_be_cancelled(seeing, hall, stage):
    cancel, seen = threading.Event(), []

    def watch(progress):
        seen.append(progress.stage)
        if progress.stage == stage:
            cancel.set()

    with pytest.raises(CancelledError):
        seeing.find(hall, FLASH, cancel=cancel, on_progress=watch)
    assert seen.count(stage) == 1
    assert len(seeing.find(hall, FLASH)) == 1


def test_chapters_follow_the_scenes_and_a_gate_withholds_them(seeing, tmp_path, says):
    says("A dog runs.")
    video = write_colours(tmp_path / "colours.avi", red=50, green=30, blue=40)
    summary = seeing.summarize(video)
    assert [(c.start_s, c.end_s, c.text) for c in summary.chapters] == [
        (start, end, "A dog runs.") for start, end in [(0, 50), (50, 80), (80, 120)]
    ]
    gated = seeing.summarize(video, min_confidence=0.99)
    assert "dog" not in json.dumps([gated.text, gated.metadata()])


def test_a_changed_file_gets_a_new_timeline(seeing, tmp_path):
    video = write_room(tmp_path / "hall.avi", 100)
    assert not seeing.find(video, FLASH)
    clips.write(video, np.concatenate([room(100, [50])[:120], room(40, moving_s=(0, 0))]))
    assert holds(seeing.find(video, FLASH)[0], 52)
