"""Alerts and gaps, from files and from feeds that a test scripts."""

import asyncio
import json
import threading

import numpy as np
import pytest

from helpers import cameras, clips, long_clips
from helpers.long_clips import FLASH
from helpers.marks import needs_ffmpeg
from smartsight import CancelledError, InputError, Video, VideoError
from smartsight.live import feed
from smartsight.pipeline import watch
from smartsight_integrations.cli import main


@pytest.fixture
def glanced(monkeypatch):
    """The start of each window that the model is shown."""
    starts, alerts = [], watch._alerts

    def noting(call, source, window, claims):
        starts.append(window.start_s)
        return alerts(call, source, window, claims)

    monkeypatch.setattr(watch, "_alerts", noting)
    return starts


def watched(engine, frames, claims=FLASH, **options):
    gaps = []
    alerts = list(engine.watch(Video(frames, fps=2), claims, on_gap=gaps.append, **options))
    return alerts, gaps


def room(*arguments, **options):
    """Large enough to have features, and with noise in each pixel."""
    frames = long_clips.room(*arguments, **options).repeat(3, 1).repeat(3, 2)
    return frames + np.random.default_rng(1).integers(0, 3, frames.shape, np.uint8)


@pytest.mark.parametrize("moving_s", [None, (0, 0)])
@pytest.mark.parametrize("flashes_s", [[], [10], [10, 14, 18], [11, 25, 56]])
def test_one_event_gives_one_alert(seeing, flashes_s, moving_s):
    alerts, gaps = watched(seeing, room(60, flashes_s, moving_s))
    onsets_s = [time_s for time_s in flashes_s if time_s - 4 not in flashes_s]
    assert len(alerts) == len(onsets_s)
    for alert, onset_s in zip(alerts, onsets_s, strict=True):
        assert onset_s - 5 < alert.start_s <= onset_s < alert.end_s
        assert (alert.claim, alert.confidence > 0.5) == (FLASH, True)
    assert not gaps


def test_a_state_that_lasts_through_a_rest_is_one_event(seeing):
    frames = room(60, range(4, 60, 4), moving_s=(50, 55))
    assert len(watched(seeing, frames)[0]) == 1


@pytest.mark.parametrize("pause_s", range(8, 14))
def test_a_pause_of_any_length_does_not_split_an_event(seeing, pause_s):
    frames = room(24, range(4, 24, 4), moving_s=(pause_s, pause_s + 2))
    assert len(watched(seeing, frames)[0]) == 1


def test_each_claim_has_its_own_events_and_a_denial_is_the_opposite(seeing):
    frames = room(40, range(12, 28, 4))
    alerts, _ = watched(seeing, frames, [FLASH, "No light flashes.", FLASH])
    assert [alert.claim for alert in alerts] == ["No light flashes.", FLASH, "No light flashes."]


def test_what_does_not_change_is_skipped_though_a_clock_ticks(seeing, glanced):
    frames = room(120, moving_s=(100, 102))
    frames[::2, 4:9, 150:154] = 0
    watched(seeing, frames)
    assert [start_s for start_s in glanced if 5 < start_s < 98] == []
    assert max(glanced) > 98


@pytest.mark.parametrize("reason", ["covered", "frozen"])
def test_a_camera_that_shows_nothing_is_reported_apart_from_alerts(seeing, reason):
    frames = room(60, [50])
    frames[20:80] = frames[20] if reason == "frozen" else frames[20:80] // 16
    alerts, (began, ended) = watched(seeing, frames)
    assert (began.reason, began.start_s, began.end_s) == (reason, 10, None)
    assert (ended.reason, ended.start_s, ended.end_s) == (reason, 10, 40)
    assert len(alerts) == 1


@pytest.mark.parametrize("level", [10, 120])
def test_a_cover_is_noticed_behind_noise_and_a_clock(seeing, level):
    frames = np.random.default_rng(0).integers(level - 10, level + 20, (10, 240, 320, 3), np.uint8)
    frames[:, 4:18, 10:200:3] = 255
    assert [gap.reason for gap in watched(seeing, frames)[1]] == ["covered"]


def test_a_covered_camera_does_not_prove_a_denial(seeing, caplog):
    assert not list(seeing.watch(np.zeros((20, 56, 56, 3), np.uint8), "Nobody is in the room."))
    assert "Not watching (covered)" in caplog.text


def test_a_window_that_times_out_is_a_gap(seeing):
    alerts, gaps = watched(seeing, room(6, [1]), timeout_s=1e-6)
    assert not alerts
    assert {gap.reason for gap in gaps} == {"behind"}


def test_a_threshold_holds_and_the_engines_cache_is_left_alone(seeing):
    assert not watched(seeing, room(12, [4]), min_confidence=0.99)[0]
    assert seeing.cache.nbytes == 0


@pytest.mark.parametrize(
    ("claims", "cause"),
    [
        ([], "from 1 to"),
        ([" "], "states nothing"),
        ("It rains. It snows.", "each sentence"),
        ("The speaker says that prices will rise.", "only the picture"),
        ("Una persona se cae al suelo.", "not in English"),
    ],
)
def test_a_claim_that_could_give_no_alert_is_refused_at_once(seeing, claims, cause):
    with pytest.raises(InputError, match=cause):
        seeing.watch("unread.mp4", claims)


def test_cameras_and_standard_input_are_outside_a_media_root(seeing, tmp_path):
    for source in (0, "camera:0", "-"):
        with pytest.raises(VideoError, match="outside media_root"):
            next(seeing.watch(source, FLASH, media_root=tmp_path))
    with pytest.raises(VideoError, match="Cannot watch camera 63"):
        next(seeing.watch(63, FLASH))


def test_an_alert_keeps_its_clip_and_report(seeing, tmp_path):
    [alert], _ = watched(seeing, room(12, [4]), save=tmp_path / "new")
    assert Video(alert.clip).extent().length_s == pytest.approx(
        alert.end_s - alert.start_s, abs=0.3
    )
    assert Video(alert.clip).sample(8).pixels.max() > 200
    assert FLASH in alert.report.read_text()
    assert {*(tmp_path / "new").iterdir()} == {alert.clip, alert.report}


def test_an_alert_is_given_though_it_cannot_be_saved(seeing, tmp_path, caplog):
    alerts = seeing.watch(Video(room(12, [4]), fps=2), FLASH, save=tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    (tmp_path / "gone").touch()
    assert [alert.clip for alert in alerts] == [None]
    assert "not saved" in caplog.text
    with pytest.raises(InputError, match="Cannot save alerts"):
        seeing.watch("unread.mp4", FLASH, save=tmp_path / "gone")


def test_the_async_twin_and_cancelling(seeing):
    video = Video(room(40, [4, 30]), fps=2)

    async def starts():
        return [alert.start_s async for alert in seeing.awatch(video, FLASH)]

    assert asyncio.run(starts()) == [alert.start_s for alert in seeing.watch(video, FLASH)]
    alerts = seeing.watch(video, FLASH, cancel=(cancel := threading.Event()))
    next(alerts)
    cancel.set()
    with pytest.raises(CancelledError):
        next(alerts)


@needs_ffmpeg
def test_a_file_in_a_pipe_loses_nothing_however_fast_it_comes(seeing, tmp_path):
    path = clips.write(tmp_path / "room.avi", room(200, [20, 110, 190]))
    with cameras.piped(path):
        alerts = list(seeing.watch("-", FLASH, on_gap=(gaps := []).append))
    assert not gaps
    assert [a.start_s for a in alerts] == [a.start_s for a in seeing.watch(path, FLASH)]
    assert len(alerts) == 3


@needs_ffmpeg
def test_a_live_source_that_is_not_kept_up_with_is_dropped_and_reported(
    seeing, tmp_path, monkeypatch
):
    path = clips.write(tmp_path / "room.avi", room(400, [394]))
    monkeypatch.setattr(feed.LiveFeed, "_note_a_recording", lambda _: None)
    gaps, read = [], feed.LiveFeed._read
    has_ended = threading.Event()
    monkeypatch.setattr(feed.LiveFeed, "_read", lambda self: (read(self), has_ended.set())[0])
    with cameras.piped(path):
        options = {"on_gap": gaps.append, "on_progress": lambda _: has_ended.wait(60)}
        assert len(list(seeing.watch("-", FLASH, **options))) == 1
    assert {gap.reason for gap in gaps} == {"behind"}
    assert sum(gap.end_s - gap.start_s for gap in gaps if gap.end_s) > 300


@needs_ffmpeg
def test_a_bare_stream_in_a_pipe_is_timed_by_its_rate(seeing, tmp_path):
    path = clips.write(tmp_path / "room.avi", room(30, [20]))
    with cameras.piped(path, "-c:v", "libx264", "-f", "h264"):
        [alert] = seeing.watch("-", FLASH)
    assert 15 < alert.start_s < 24


def test_the_command_prints_an_object_a_line(seeing, tmp_path, capsys):
    frames = room(30, [4])
    frames[40:] = 0
    model = "--model", seeing.model_name, "--calibration", seeing.options.calibration
    path = str(clips.write(tmp_path / "room.avi", frames))
    assert main(["watch", path, FLASH, "--json", "--save", str(tmp_path / "kept"), *model]) == 0
    alert, gap = map(json.loads, capsys.readouterr().out.splitlines())
    assert alert.keys() >= {"claim", "start_s", "end_s", "clock", "confidence", "clip", "report"}
    assert (alert["type"], gap["type"], gap["reason"]) == ("alert", "gap", "covered")
    assert main(["watch", path, FLASH, *model]) == 0
    printed = capsys.readouterr()
    assert (len(printed.out.splitlines()), "Not watching" in printed.err) == (1, True)
