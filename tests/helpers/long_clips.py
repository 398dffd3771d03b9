"""Long synthetic videos, and a stand-in for the model's sight that knows a white flash."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from helpers import clips
from smartsight.pipeline.probes import ModelProbes

FLASH = "A light flashes."


def room(length_s, flashes_s=(), moving_s=None, fps=2):
    """A fixed camera with sensor noise. A dot moves during `moving_s`, and each flash lasts 4 s."""
    rng = np.random.default_rng(0)
    frames = np.full((length_s * fps, 56, 56, 3), 90, np.uint8)
    frames[:, 40:] = 40
    start_s, end_s = moving_s or (0, length_s)
    for index in range(start_s * fps, end_s * fps):
        frames[index, 44:50, index * 5 % 50 :][:, :6] = 0
    for time_s in flashes_s:
        frames[time_s * fps : (time_s + 4) * fps, 8:24, 8:24] = 250
    return frames + rng.integers(0, 3, frames.shape, np.uint8)


def write_room(path, *arguments, **options):
    return clips.write(path, room(*arguments, **options))


def see_flashes(monkeypatch):
    """The model then says yes to any statement, if and only if its frames have a flash."""

    def margin(probes, _):
        return (
            6.0
            if any(video.thumbnails.min(-1).max() > 200 for video in probes._context.videos)
            else -6.0
        )

    monkeypatch.setattr(ModelProbes, "yes_margin", margin)


def slide(*rows):
    picture = Image.new("RGB", (640, 360), "white")
    for number, row in enumerate(rows):
        ImageDraw.Draw(picture).text(
            (40, 40 + 70 * number), row, "black", ImageFont.load_default(32)
        )
    return np.asarray(picture)


def write_slides(path, slides, seconds=12):
    return clips.write(path, np.repeat([slide(*rows) for rows in slides], seconds, axis=0), fps=1)


def write_subtitles(video, lines):
    """`lines` maps a start in seconds to what is said for the next three."""

    def stamp(time_s):
        return f"00:{time_s // 60:02}:{time_s % 60:02},000"

    cues = [f"{stamp(at)} --> {stamp(at + 3)}\n{text}\n" for at, text in lines.items()]
    video.with_suffix(".srt").write_text("\n".join(cues), "utf-8")
    return video
