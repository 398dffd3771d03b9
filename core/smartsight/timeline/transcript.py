"""What is said in a video, from the best source that it has."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from av.container import InputContainer

from smartsight.base.control import Control
from smartsight.base.threads import result_of
from smartsight.media import Video, sound
from smartsight.media.container import open_container
from smartsight.media.reader import open_reader
from smartsight.media.sidecars import is_forced
from smartsight.media.sources import File, describe, naming_errors
from smartsight.media.subtitle_files import speech_in
from smartsight.media.subtitles import (
    Cue,
    Track,
    embedded_tracks,
    is_telemetry,
)
from smartsight.models.auxiliary import AuxiliaryModels
from smartsight.options import TextOptions

# A track with less than this share of another's cues is a forced one that does not say so.
_FULL_SHARE = 1 / 3
_SAME_S = 2


def transcript(
    video: Video,
    sidecar: Path | None,
    options: TextOptions,
    models: AuxiliaryModels,
    control: Control,
) -> list[Cue]:
    """Read a subtitle file, else a text stream, else run Whisper. Forced subtitles come last.

    Subtitles are read whole, and speech only in the video's range.
    """
    source = video.source
    if not isinstance(source, File):
        return []
    with naming_errors("video", describe(source)):
        with open_reader(source, control, None) as reader:
            origin_s, duration_s = reader.timeline.origin_s, reader.timeline.duration_s
        tracks = [Track(speech_in(sidecar, duration_s), is_forced(sidecar))] if sidecar else []
        if tracks and not tracks[0].is_forced:
            return tracks[0].cues
        with open_container(source) as container:
            inside = embedded_tracks(container, origin_s, control)
        tracks += [track for track in inside if track.cues and not is_telemetry(track.cues)]
        unforced = [track.cues for track in tracks if not track.is_forced]
        for cues in unforced:
            if len(cues) >= _FULL_SHARE * max(map(len, unforced)):
                return cues
        heard = _heard(source, video, origin_s, options, models, control) if options.speech else []
    return heard or (tracks[0].cues if tracks else [])


def may_have_speech(video: Video) -> bool:
    """Whether its file has a sound track or a stream of subtitles."""
    if not isinstance(video.source, File):
        return False
    with naming_errors("video", describe(video.source)), open_container(video.source) as container:
        return bool(container.streams.audio or container.streams.subtitles)


def _heard(
    source: File,
    video: Video,
    origin_s: float,
    options: TextOptions,
    models: AuxiliaryModels,
    control: Control,
) -> list[Cue]:
    with open_container(source) as container:
        tracks = sound.spoken_tracks(container, options.language)
    extent = video.extent(control)
    # The sound may outlast the picture, as a podcast's outlasts its one still.
    start_s, end_s = origin_s + extent.start_s, origin_s + (video.end_s or math.inf)

    def pieces(container: InputContainer, number: int) -> Iterator[sound.Sound]:
        for piece in sound.pieces(container, tracks[number], start_s, end_s):
            done_s = number * extent.length_s + np.clip(piece.start_s - start_s, 0, extent.length_s)
            control.checkpoint("listening", int(done_s), int(len(tracks) * extent.length_s))
            yield piece._replace(start_s=piece.start_s - origin_s)

    cues: list[Cue] = []
    for number in range(len(tracks)):
        detector = result_of(models.voice_detector(), control)
        with open_container(source) as container:
            utterances = detector.utterances(pieces(container, number))
            if first := next(utterances, None):  # without a voice, Whisper is not even loaded
                whisper = result_of(models.transcriber(options.speech_model), control)
                heard = whisper.cues(chain([first], utterances), options.language, control)
                cues += _new_among(heard, cues)
    return sorted(cue._replace(start_s=max(cue.start_s, 0)) for cue in cues)


def _new_among(heard: Iterable[Cue], known: Sequence[Cue]) -> list[Cue]:
    """A stereo and a surround mix have the same words, which count once."""
    said_at = defaultdict(list)
    for cue in known:
        said_at[cue.text].append(cue.start_s)
    return [c for c in heard if all(abs(c.start_s - at) > _SAME_S for at in said_at[c.text])]
