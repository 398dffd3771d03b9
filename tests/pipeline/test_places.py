"""Questions that name a time or a place in the video. None of the wordings is an example's."""

import pytest

from helpers.long_clips import write_room, write_slides, write_subtitles
from smartsight import Video
from smartsight.base.clock import times_in


@pytest.fixture
def hall(tmp_path):
    return write_room(tmp_path / "hall.avi", 200, [123])


@pytest.mark.parametrize(
    ("text", "times_s"),
    [
        ("at 0:25?", [25]),
        ("from 1:02:03 to 1:10:00.5", [3723, 4200.5]),
        ("2 minutes 30 seconds in", [150]),
        ("between 10s and 1.5 min", [10, 90]),
        ("the 40-second mark", [40]),
        ("2 men, 3 shops and a 16:9 screen", []),
    ],
)
def test_times_are_read_as_people_write_them(text, times_s):
    assert times_in(text) == times_s


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("Does a light flash at 2:05?", "Yes."),
        ("Does a light flash at 0:30?", "No."),
        ("Is there a flash after 1:30?", "Yes."),
        ("Is there a flash after 2:30?", "No."),
        ("Was there a flash before 2:40?", "Yes."),
        ("Was there a flash before 1:40?", "No."),
        ("Does a light flash between 1:50 and 2:20?", "Yes."),
        ("Does a light flash in the last 90 seconds?", "Yes."),
        ("Does a light flash in the first 90 seconds?", "No."),
        ("Does a light flash at the end of the video?", "No."),
    ],
)
def test_only_the_named_range_is_examined(seeing, hall, question, text):
    assert seeing.chance_of_yes(hall, question) == pytest.approx(float(text == "Yes."), abs=0.2)


@pytest.mark.parametrize(
    ("question", "shown"),
    [
        ("What is written on the last slide?", {"Thanks", "Ask Maria"}),
        ("What does the opening slide say?", {"Bicycles", "Annual report"}),
        ("What text is on the slide at 0:23?", {"Sales", "900 units"}),
    ],
)
def test_a_named_slide_is_the_only_one_shown(seeing, tmp_path, question, shown):
    slides = [("Bicycles", "Annual report"), ("Sales", "900 units"), ("Thanks", "Ask Maria")]
    answer = seeing.ask(write_slides(tmp_path / "slides.avi", slides), question)
    assert {item.text for item in answer.evidence if item.source == "screen"} == shown


@pytest.mark.parametrize(
    "claim", ["At 9:00 a light flashes.", "A light flashes in the third scene."]
)
def test_a_place_that_cannot_be_found_is_a_guess(seeing, hall, claim):
    assert seeing.verify(hall, claim) == pytest.approx(0.45)


def test_the_end_of_a_range_is_its_own(seeing, hall):
    assert seeing.verify(Video(hall, end_s=128), "At the end of the clip a light flashes.") > 0.8


@pytest.mark.parametrize("said", ["2:30", "2.30"])
def test_a_time_that_is_said_is_no_place(seeing, hall, said):
    write_subtitles(hall, {20: f"The bakery closes at {said} on Sundays."})
    answer = seeing.ask(hall, "Which shop closes at 2:30 on Sundays?")
    assert answer.evidence[0].start_s == 20


def test_find_keeps_to_the_named_range(seeing, tmp_path):
    video = write_room(tmp_path / "twice.avi", 200, [23, 163])
    [moment] = seeing.find(video, "After 2:00 a light flashes.")
    assert moment.start_s < 165 < moment.end_s
