"""Slides, lines, and the timelines that are kept on disk."""

import os
import stat

import numpy as np
import pytest

from helpers import clips
from helpers.long_clips import FLASH, slide, write_room
from smartsight import Video
from smartsight.base.control import Control
from smartsight.media.subtitles import Cue
from smartsight.models.ocr import TextReader
from smartsight.timeline import cuts, saved
from smartsight.timeline.lines import as_sentences
from smartsight.timeline.screen import screen_text


def test_a_change_of_one_number_on_a_slide_is_a_cut(tmp_path):
    frames = np.repeat([slide("Sales", f"{n} units") for n in (120, 870)], [35, 20], axis=0)
    video = Video(clips.write(tmp_path / "a.avi", frames, fps=5))
    shots = cuts.shots(video.scan(cuts.STEP_S, Control(), 400), 11, 20)
    assert [(round(shot.start_s), shot.is_still) for shot in shots] == [(0, True), (7, True)]


def test_a_sign_is_read_once_while_things_move_beside_it(monkeypatch):
    frames = np.stack([slide("No parking")] * 3 + [slide("Exit only")])
    for index, frame in enumerate(frames):
        frame[200:, 100 * index :][:, :150] = 30, 120, 30
    reader, reads = TextReader(), []
    rows = reader.rows
    monkeypatch.setattr(reader, "rows", lambda picture: reads.append(1) or rows(picture))
    cues = screen_text(Video(frames), [(0, 1), (1, 2), (2, 3), (3, 4)], reader, Control())
    assert (cues, len(reads)) == ([Cue(0, 3, "No parking"), Cue(3, 4, "Exit only")], 2)


def test_sentences_are_joined_across_cues_and_parted_by_silence():
    cues = [Cue(0, 2, "The bridge will"), Cue(2, 4, "close. It is"), Cue(30, 31, "old")]
    sentences = list(as_sentences(cues))
    assert [cue.text for cue in sentences] == ["The bridge will close.", "It is", "old"]
    assert sentences[0][:2] == (0, 3)
    assert max(len(cue.text) for cue in as_sentences([Cue(0, 900, "word " * 999)])) <= 240
    unpunctuated = [Cue(3 * n, 3 * n + 3, f"and then part {n}") for n in range(6)]
    assert list(as_sentences(unpunctuated)) == unpunctuated


@pytest.fixture
def settled_hall(tmp_path, monkeypatch):
    monkeypatch.setattr("smartsight.media.identity.SETTLED_NS", 0)
    return write_room(tmp_path / "hall.avi", 60, [30])


def test_a_saved_timeline_is_private_and_spares_the_scan(seeing, settled_hall, tmp_path, colours):
    folder = tmp_path / "kept"
    first = seeing.find(settled_hall, FLASH, timeline_cache=folder)
    pictures = colours.pictures_seen
    seeing.cache.clear()
    assert seeing.find(settled_hall, FLASH, timeline_cache=folder) == first
    assert colours.pictures_seen == pictures
    if os.name == "posix":
        assert {stat.S_IMODE(p.stat().st_mode) for p in (folder, *folder.iterdir())} == {
            0o700,
            0o600,
        }
    for path in folder.iterdir():
        path.write_bytes(path.read_bytes()[:100])
    seeing.cache.clear()
    assert seeing.find(settled_hall, FLASH, timeline_cache=folder) == first


def test_only_local_files_are_saved(seeing, settled_hall, tmp_path):
    seeing.find(settled_hall.read_bytes(), FLASH, timeline_cache=tmp_path / "kept")
    assert not (tmp_path / "kept").exists()


def test_the_folder_is_bounded_and_keeps_other_files(tmp_path, monkeypatch):
    monkeypatch.setattr(saved, "LIMIT_BYTES", 30_000)
    (tmp_path / "notes.txt").write_bytes(bytes(40_000))
    parts = saved.SavedParts(str(tmp_path))
    for key in range(6):
        parts.put(key, {"values": np.random.default_rng(key).random(1000)})
        os.utime(parts._path(key), (key, key))
    assert [key for key in range(6) if parts.get(key)] == [3, 4, 5]
    assert (tmp_path / "notes.txt").exists()
