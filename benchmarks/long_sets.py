"""Long videos whose contents are known: spliced scenes, a room with one fall, and talks.

The talks need `pip install piper-tts`. Their scripts and questions, in talks.json, are
model-written.
"""

import json
import os
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageDraw, ImageFont

from smartsight import Video

SCENE_S = 12
VOICES = "en_US/ljspeech/medium/en_US-ljspeech-medium", "en_US/john/medium/en_US-john-medium"
_SOUND_RATE = 22_050


def read_rows(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines()]


def frames_of(path, size):
    with av.open(path) as source:
        frames = source.decode(video=0)
        return [frame.reformat(*size, "rgb24").to_ndarray() for frame in frames]


def write(path, frames, size, rate, sound=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as output:
        options = {"crf": "20", "preset": "veryfast", "g": str(4 * rate)}
        video = output.add_stream("libx264", rate, options, width=size[0], height=size[1])
        audio = None if sound is None else output.add_stream("aac", _SOUND_RATE, layout="mono")
        for frame in frames:
            output.mux(video.encode(av.VideoFrame.from_ndarray(frame)))
        output.mux(video.encode(None))
        if audio:
            whole = av.AudioFrame.from_ndarray(sound[None], "fltp", "mono")
            whole.sample_rate, whole.pts, whole.time_base = _SOUND_RATE, 0, Fraction(1, _SOUND_RATE)
            output.mux([*audio.encode(whole), *audio.encode(None)])


def scenes(folder, path, seed, count=40):
    """Splice 12 s of each of `count` MSR-VTT clips. Return them, and as many that are left out."""
    rows = read_rows(folder / "clips.jsonl")
    rows = [row for row in rows if Video(folder / row["video"]).sample(1).duration_s >= SCENE_S]
    rows = [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]
    inside, outside = rows[:count], rows[count : 2 * count]
    if not path.exists():
        clips = (frames_of(folder / row["video"], (298, 224))[: 3 * SCENE_S] for row in inside)
        write(path, (frame for clip in clips for frame in clip), (298, 224), 3)
    return inside, outside


def room(folder, path, fall, seed, length_s=300):
    """One person's daily life from a fixed camera (GMDCSA24), with the clip `fall` put in.

    The clips of daily life, and the seconds before each fall, play to and fro with rests between
    them. Return when the fall starts and ends.
    """
    size, rate, rng = (640, 480), 10, np.random.default_rng(seed)
    rows = {row["id"]: row for row in read_rows(folder / "labels.jsonl")}
    person = fall.split("_")[0]
    daily = []
    for row in (row for name, row in rows.items() if name.startswith(person)):
        frames = frames_of(folder / row["video"], size)
        calm = frames[: int(rate * (fall_start(row) - 0.3))] if row["answer"] else frames
        daily += [calm + calm[::-1]] if len(calm) >= rate else []
    frames = []
    while len(frames) < rate * length_s:
        frames += daily[rng.integers(len(daily))]
        frames += frames[-1:] * int(rate * rng.uniform(0, 12))
    at = int(rate * rng.uniform(20, length_s - 30))
    clip = frames_of(folder / rows[fall]["video"], size)
    frames[at:at] = clip
    if not path.exists():
        noise = rng.integers(0, 5, (7, size[1], size[0], 3), np.uint8)  # a sensor's
        noisy = (np.minimum(f, 251) + noise[n % 7] for n, f in enumerate(frames[: rate * length_s]))
        write(path, noisy, size, rate)
    return at / rate + fall_start(rows[fall]), (at + len(clip)) / rate


def hours(folder, path, count):
    """A small picture of a room that moves for 10 s of each minute, with a subtitle every 5 s."""
    size = 160, 120
    clip = frames_of(folder / "s1_adl_10.mp4", size)
    minute = [clip[at] for at in np.linspace(0, len(clip) - 1, 10).astype(int)] + clip[-1:] * 50
    if not path.exists():
        write(path, minute * 60 * count, size, 1)
    starts = [datetime.min + timedelta(seconds=at) for at in range(0, 3600 * count, 5)]
    cues = (
        f"{start:%H:%M:%S},000 --> {start:%H:%M:%S},900\nParcel {number} has arrived.\n"
        for number, start in enumerate(starts)
    )
    path.with_suffix(".srt").write_text("\n".join(cues), "utf-8")


def talks(folder):
    """Narrate each script over its slides. Return the scripts, each with its video's `path`."""
    scripts = json.loads(Path(__file__).with_name("talks.json").read_text("utf-8"))
    for number, script in enumerate(scripts):
        script["path"] = folder / f"{script['name']}.mp4"
        if not script["path"].exists():
            _narrate(script, VOICES[number % len(VOICES)])
    return scripts


def _narrate(script, voice_name, size=(1280, 720), rate=5):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from piper import PiperVoice

    model, config = (
        hf_hub_download("rhasspy/piper-voices", f"en/{voice_name}{ending}")
        for ending in (".onnx", ".onnx.json")
    )
    voice = PiperVoice.load(model, config)
    pause = np.zeros(_SOUND_RATE // 2, np.float32)
    sound, frames = [], []
    for slide in script["slides"]:
        for sentence in voice.synthesize(slide["said"]):
            sound += [sentence.audio_float_array, pause]
        picture = Image.new("RGB", size, "white")
        for row, line in enumerate(slide["shown"]):
            font = ImageFont.load_default(40 if row else 60)
            ImageDraw.Draw(picture).text((80, 80 + 110 * row), line, "navy", font)
        end = round(rate * sum(map(len, sound)) / _SOUND_RATE)
        frames += [np.asarray(picture)] * (end - len(frames))
    write(script["path"], frames, size, rate, np.concatenate(sound))


def fall_start(row):
    return next(e["start_s"] for e in row["events"] if e["label"].startswith("Falling"))
