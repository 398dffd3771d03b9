"""Speech: the voice detector, the choice of tracks, and Whisper."""

import subprocess
import sys
from pathlib import Path
from shutil import which

import numpy as np
import pytest

from smartsight import InputError, Options, Video
from smartsight.base.control import Control
from smartsight.media.sound import RATE, Sound
from smartsight.media.subtitles import Cue
from smartsight.models import speech
from smartsight.models.auxiliary import AuxiliaryModels
from smartsight.timeline.transcript import transcript

SPEECH = Path(__file__).parent.parent / "data/speech"


@pytest.fixture(scope="module")
def models():
    return AuxiliaryModels("cpu", local_files_only=False)


def heard(models, name, start_s=None, **options):
    options = Options(speech_model="openai/whisper-tiny", **options)
    return transcript(Video(SPEECH / name, start_s=start_s), None, options, models, Control())


def test_music_is_not_speech_and_loads_no_whisper(models, monkeypatch):
    monkeypatch.delattr(speech, "load_transcriber")
    assert heard(models, "music.mp4") == []


@pytest.mark.parametrize("start_s", [None, 31])
def test_speech_after_a_musical_opening_keeps_its_language_and_its_time(models, start_s):
    cues = heard(models, "intro_spanish.mp4", start_s)
    assert " ".join(cue.text for cue in cues).count("reparar") == 1
    assert 31 < cues[0].start_s < 33
    assert cues[-1].end_s < 40


def test_a_second_track_is_heard(models):
    assert "bicycle" in " ".join(cue.text for cue in heard(models, "two_tracks.mkv"))


@pytest.mark.skipif(not which("ffmpeg"), reason="needs the ffmpeg command")
@pytest.mark.parametrize(
    "change", ["-af pan=stereo|c0=c0|c1=-1*c0", "-af volume=-40dB", "-vf trim=end=1"]
)
def test_inverted_quiet_or_overlong_sound_is_heard(models, tmp_path, change):
    tracks = "-map", "0:v", "-map", "0:a:1"
    command = "ffmpeg", "-v", "error", "-i", SPEECH / "two_tracks.mkv", *tracks, *change.split()
    subprocess.run([*command, tmp_path / "a.mp4"], check=True)
    assert "kitchen" in str(heard(models, tmp_path / "a.mp4"))


def test_the_language_can_be_named(models):
    assert "reparar" in str(heard(models, "intro_spanish.mp4", language="es-MX"))
    assert "reparar" not in str(heard(models, "intro_spanish.mp4", language="en"))
    with pytest.raises(InputError, match="language='zu'"):
        heard(models, "intro_spanish.mp4", language="zu")


@pytest.mark.parametrize(
    "question", ["What does the speaker say?", "Does the speaker mention a bicycle?"]
)
def test_with_speech_off_a_question_about_it_scores_low(seeing, question):
    answer = seeing.ask(SPEECH / "two_tracks.mkv", question, speech=False, max_new_tokens=4)
    assert (answer.confidence <= 0.2, answer.coverage) == (True, 0)


def test_pauses_are_put_back():
    window = [Sound(start_s, np.zeros(4 * RATE)) for start_s in (10, 100)]
    assert speech._on_the_clock(Cue(3.9, 7, "b"), window) == Cue(100, 103, "b")
    assert speech._on_the_clock(Cue(1, 6, "ab"), window) == Cue(11, 102, "ab")


def test_loops_are_dropped():
    cues = [Cue(0, 1, "Hi."), Cue(1, 2, "Hi."), Cue(2, 9, "and so on " * 30), Cue(9, 10, "Bye.")]
    assert [cue.text for cue in speech._without_loops(cues)] == ["Hi.", "Bye."]


def test_the_small_models_leave_pytorchs_threads_alone_and_report_to_nobody():
    script = """
import os, sys, torch
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
torch.set_num_threads(2)
from smartsight.models import ocr, voice
assert "onnxruntime" not in sys.modules
voice.VoiceDetector(), ocr.TextReader()
print(torch.get_num_threads(), os.environ["ORT_DISABLE_TELEMETRY"])"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["2", "1"]
