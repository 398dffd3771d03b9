"""Which of the subtitle files beside a video has its speech."""

from collections.abc import Sequence
from pathlib import Path

from smartsight.base.clock import clock
from smartsight.base.control import Control
from smartsight.errors import InputError, VideoError
from smartsight.media.reader import open_reader
from smartsight.media.sidecars import sidecars_of
from smartsight.media.sources import describe, fetch, naming_errors
from smartsight.media.subtitles import Cue, is_telemetry, on_video_clock, read_subtitles
from smartsight.options import Access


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


def readable_sidecars(video: Path, access: Access) -> list[Path]:
    """The subtitle files beside it, without any that is a link out of `media_root`."""

    def may_read(path: Path) -> bool:
        try:
            fetch(path, access, Control())
        except VideoError:
            return False
        return path.is_file()

    try:
        return list(filter(may_read, sidecars_of(video)))
    except OSError:  # a folder may let a file be read, and not be listed
        return []
