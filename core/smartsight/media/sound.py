"""A video's sound tracks, as mono samples."""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from langcodes import Language, tag_is_valid
from numpy.typing import NDArray

from smartsight.media.container import decoded

RATE = 16_000
_PIECE_S = 30
_SLACK_S = 0.25  # a track that is further than this from its own timestamps has a gap


class Sound(NamedTuple):
    start_s: float  # on the container's clock
    samples: NDArray[np.float32]


def spoken_tracks(container: InputContainer, language: str | None) -> list[int]:
    """The indices of the tracks to listen to. A recorder may give each microphone its own.

    Dubs are left out: those tagged with a language other than the wanted or the main one.
    """
    streams = [stream for stream in container.streams.audio if stream.codec_context]
    if not streams:
        return []
    languages = {stream.index: _language(stream.language) for stream in streams}
    wanted = _language(language)
    if wanted is None or wanted not in languages.values():
        main = container.streams.best("audio") or streams[0]
        wanted = languages.get(main.index)
    return [index for index, tag in languages.items() if not wanted or tag in (wanted, None)]


def pieces(container: InputContainer, track: int, start_s: float, end_s: float) -> Iterator[Sound]:
    """One track from about `start_s` to `end_s`, in pieces that have no gap in them."""
    stream = container.streams[track]
    if start_s - (container.start_time or 0) / av.time_base > _PIECE_S:
        container.seek(int(start_s * av.time_base))
    resampler = last_format = None
    piece_s = start_s
    length = 0
    parts: list[NDArray[Any]] = []
    for frame in chain.from_iterable(map(decoded, container.demux(stream))):
        due_s = piece_s + length / RATE
        time_s = due_s if frame.time is None else frame.time
        if time_s >= end_s:
            break
        if time_s + frame.samples / frame.sample_rate <= start_s:
            continue
        if parts and (length >= _PIECE_S * RATE or abs(time_s - due_s) > _SLACK_S):
            yield Sound(piece_s, _mono(parts))
            length = 0
            parts = []
        if not parts:
            piece_s = time_s
        audio_format = frame.layout.name, frame.sample_rate, frame.format.name
        if resampler is None or audio_format != last_format:  # a broadcast can change it midway
            resampler = av.AudioResampler("fltp", "stereo", RATE)
            last_format = audio_format
        for resampled in resampler.resample(frame):
            parts.append(resampled.to_ndarray())
            length += resampled.samples
    if parts:
        yield Sound(piece_s, _mono(parts))


def _mono(parts: list[NDArray[Any]]) -> NDArray[np.float32]:
    """A microphone that is wired the wrong way round cancels itself in the sum of its channels."""
    left, right = np.concatenate(parts, axis=1, dtype=np.float32)
    mixed: NDArray[np.float32] = max(left + right, left - right, key=np.linalg.norm) / 2
    return mixed


def _language(tag: str | None) -> str | None:
    """Containers write "spa" or "ger" where people write "es" or "de". "und" is no language."""
    return Language.get(tag).language if tag and tag_is_valid(tag) else None
