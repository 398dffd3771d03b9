"""What is said in a video, from the best source that it has."""

from collections.abc import Sequence
from pathlib import Path

from smartsight.base.control import Control
from smartsight.errors import InputError
from smartsight.media.container import open_container
from smartsight.media.frame_times import clock
from smartsight.media.packets import PacketTimeline
from smartsight.media.reader import open_reader
from smartsight.media.sidecars import is_forced
from smartsight.media.sources import describe, naming_errors
from smartsight.media.subtitles import (
    Cue,
    Track,
    embedded_tracks,
    is_telemetry,
    on_video_clock,
    read_subtitles,
)
from smartsight.models.auxiliary import IndexModels
from smartsight.options import IndexOptions

# A track with less than this share of another's cues is a forced one that does not say so.
_FULL_SHARE = 1 / 3


class UnusedSubtitlesError(InputError):
    """A subtitle file is well formed, but has nothing that is said in its video."""


def speech_in(sidecar: Path, duration_s: float) -> list[Cue]:
    """A subtitle file's cues, on the clock of a video of this length."""
    if not (cues := read_subtitles(sidecar)):
        raise UnusedSubtitlesError("it has no text")
    if is_telemetry(cues):
        raise UnusedSubtitlesError("it holds a camera's telemetry, not speech")
    if not (inside := on_video_clock(cues, duration_s)):
        first = clock(cues[0].start_s)
        raise UnusedSubtitlesError(f"its first cue, at {first}, is past the end of its video")
    return inside


def choose_sidecar(
    video: Path, candidates: Sequence[Path]
) -> tuple[Path | None, dict[Path, InputError]]:
    """Return the first file that has the video's speech, and why earlier ones were passed over."""
    if not candidates:
        return None, {}
    with naming_errors("video", describe(video)), open_reader(video, Control(), None) as reader:
        duration_s = reader.timeline.duration_s
    problems = {}
    for sidecar in candidates:
        try:
            speech_in(sidecar, duration_s)
        except InputError as error:
            problems[sidecar] = error
        else:
            return sidecar, problems
    return None, problems


def transcript(
    path: Path,
    sidecar: Path | None,
    timeline: PacketTimeline,
    options: IndexOptions,
    models: IndexModels,
    control: Control,
) -> list[Cue]:
    """Read a subtitle file, else a text stream, else run Whisper. Forced subtitles come last."""
    tracks = []
    if sidecar:
        tracks.append(Track(speech_in(sidecar, timeline.duration_s), is_forced(sidecar)))
        if not tracks[0].is_forced:
            return tracks[0].cues
    with open_container(path) as container:
        inside = embedded_tracks(container, timeline.origin_s, control)
        has_sound = bool(container.streams.audio)
    tracks += [track for track in inside if track.cues and not is_telemetry(track.cues)]
    unforced = [track.cues for track in tracks if not track.is_forced]
    for cues in unforced:
        if len(cues) >= _FULL_SHARE * max(map(len, unforced)):
            return cues
    if options.speech and has_sound:
        whisper = models.transcriber(options.speech_model)
        with open_container(path) as container:
            if heard := whisper.cues(container, timeline.origin_s, control):
                return heard
    return tracks[0].cues if tracks else []
