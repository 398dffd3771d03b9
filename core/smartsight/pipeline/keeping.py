"""Keeping an alert's clip and report in a folder."""

import logging
import tempfile
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from secrets import token_hex

import av
import numpy as np

from smartsight.answer import Answer
from smartsight.base.files import FilePath, replacing, user_path
from smartsight.confidence.grounds import search_pushes
from smartsight.errors import InputError, SmartSightError
from smartsight.live.windows import Window
from smartsight.media import Video
from smartsight.moments import Alert
from smartsight.pipeline import run
from smartsight.pipeline.call import Call
from smartsight.pipeline.watch import IN_A_DAY, QUICK_LOOK, for_one_window
from smartsight.trace import OWN_RULES


def folder_for_alerts(path: FilePath) -> Path:
    """A folder that cannot be written is refused now, and not at the first alert."""
    folder = user_path(path).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot save alerts in {str(folder)!r}: {error.strerror}.") from error
    return folder


def kept(call: Call, alert: Alert, window: Window, folder: Path) -> Alert:
    """The alert with the paths of its files. It is worth more than they are, so it never fails."""
    name = f"{alert.clock:%Y-%m-%d_%H-%M-%S}_{token_hex(3)}"
    try:
        _write_clip(window, clip := folder / f"{name}.mp4")
        alert = replace(alert, clip=clip)
        page = _answer(for_one_window(call), alert, window).to_html()
        with replacing(report := folder / f"{name}.html") as file:
            file.write(page.encode())
        return replace(alert, report=report)
    except (OSError, av.FFmpegError, SmartSightError) as error:
        logging.getLogger("smartsight").error("An alert's files were not saved: %s", error)
        return alert


def _write_clip(window: Window, path: Path) -> None:
    frames = np.asarray(window.video.source)
    height, width = (max(side - side % 2, 2) for side in frames.shape[1:3])
    rate = Fraction(window.video.fps or 1).limit_denominator(100)
    with replacing(path) as file, av.open(file, "w", "mp4") as output:
        options = {"preset": "veryfast"}
        stream = output.add_stream("libx264", rate, options, width=width, height=height)
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        output.mux(stream.encode(None))


def _answer(call: Call, alert: Alert, window: Window) -> Answer:
    """The claim's check on the frames of the quick look, with the alert's own confidence."""
    video = Video(window.video.sample(QUICK_LOOK.frames, phase=QUICK_LOOK.phase))
    side = call.about(video, alert.claim, "claim")
    options = side.options.model_copy(update={"num_frames": QUICK_LOOK.frames})
    answer = run.whole(replace(side, options=options))
    update = {
        "confidence": alert.confidence,
        "calibrated": False,
        "why_uncalibrated": OWN_RULES,
        "spans": tuple(replace(span, confidence=alert.confidence) for span in answer.spans),
        "drivers": {"self_check": answer.drivers.get("self_check", 0)} | search_pushes(IN_A_DAY),
        "video_names": (alert.clip.name,) if alert.clip else (),
    }
    return answer.model_copy(update=update)
