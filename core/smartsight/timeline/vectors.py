"""Segments and queries as unit vectors, whose cosine ranks well in any vector store.

Some pictures are close to every sentence. A segment's vector therefore ends with how close it is
to typical queries, and a query's with a weight that takes that off again.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.resources import files
from itertools import groupby, islice
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from smartsight.base.control import Control
from smartsight.base.threads import ahead
from smartsight.media.likeness import Picture
from smartsight.media.reader import open_reader
from smartsight.media.sources import describe, naming_errors
from smartsight.models.image_text import ImageTextEncoder
from smartsight.timeline.cuts import Shot, picture_count
from smartsight.timeline.segments import PICTURE_SIDE, Segment

Vectors = NDArray[np.float32]

_BATCH = 8
_CONTEXT_S = 5  # a segment's vector is blended with those of segments this close in time
_UNRELATED = 0.4  # unless their cosine is below this
_TYPICAL_COUNT = 4
_TYPICAL_WEIGHT = 0.5
_TEXT_SCALE = 0.1
_TEXT_HANDICAP = 0.8
_SCALE = np.sqrt(2) * np.hypot(1, _TYPICAL_WEIGHT)
# The log-odds that a best match is the video that was meant; see docs/library.md.
_SLOPE = 50.2
_BASE = -4.06


def embed_segments[Timed: (Segment, Shot)](
    encoder: ImageTextEncoder,
    pictured: Iterable[tuple[Timed, Sequence[Picture]]],
    on_embedded: Callable[[Timed], object] = lambda _: None,
) -> tuple[list[Timed], Vectors]:
    """Embed the segments or shots of one video, which must come in order."""
    segments: list[Timed] = []

    def pictures() -> Iterator[tuple[int, Picture]]:
        for segment, frames in pictured:
            segments.append(segment)
            yield from ((len(segments) - 1, picture) for picture in frames)

    waiting = ahead(pictures(), _BATCH)
    sums: dict[int, Vectors] = {}
    while batch := list(islice(waiting, _BATCH)):
        embeddings = encoder.pictures([picture for _, picture in batch]).numpy()
        for (index, _), embedding in zip(batch, embeddings, strict=True):
            sums[index] = sums.get(index, 0) + embedding
        on_embedded(segments[batch[-1][0]])
    return segments, _stored(encoder, _in_context(segments, _unit(np.stack([*sums.values()]))))


def embed_ranges(encoder: ImageTextEncoder, segments: Sequence[Segment]) -> list[Vectors]:
    """Embed segments that come without their frames, by reading those from the video."""
    return [
        vector
        for _, of_one_video in groupby(segments, lambda segment: segment.file_path)
        for vector in embed_segments(encoder, _with_pictures(list(of_one_video)))[1]
    ]


def embed_texts(encoder: ImageTextEncoder, texts: Sequence[str]) -> Vectors:
    """Embed texts to store beside segments. They rank among themselves, and below any segment.

    A sentence is far closer to any other sentence than to the picture that it describes, so a
    stray text in an index of videos would otherwise come first for every query.
    """
    vectors = _stored(encoder, encoder.texts(texts).numpy())
    vectors *= _TEXT_SCALE
    vectors[:, -2] += _TEXT_HANDICAP  # the column that a query counts against a vector
    vectors[:, -1] = np.sqrt(1 - np.square(vectors[:, :-1]).sum(1))
    return vectors


def embed_query(encoder: ImageTextEncoder, query: str) -> Vectors:
    return _unit(np.append(encoder.texts([query])[0].numpy(), [-_TYPICAL_WEIGHT, 0]))


def looks_of(vectors: Vectors) -> Vectors:
    """Stored vectors without their two extra columns, which make any two of them seem alike."""
    return _unit(vectors[..., :-2])


def log_odds(cosines: Vectors) -> Vectors:
    """Turn a query's cosines with segments into the log-odds that each is the one meant."""
    odds: Vectors = _SLOPE * _SCALE * cosines + _BASE
    return odds


def relevance(cosines: Vectors) -> Vectors:
    chances: Vectors = expit(log_odds(cosines))
    return chances


def _with_pictures(segments: Sequence[Segment]) -> Iterator[tuple[Segment, list[Picture]]]:
    segments[0].video()  # raises if it has moved or changed
    path = Path(segments[0].file_path).absolute()
    name = describe(path)
    with naming_errors("video", name), open_reader(path, Control(), PICTURE_SIDE) as reader:
        for segment in segments:
            count = picture_count(segment.end_s - segment.start_s)
            keys, _ = reader.timeline.pick(count, segment.start_s, segment.end_s)
            yield segment, list(reader.pictures(keys))


def _in_context[Timed: (Segment, Shot)](segments: Sequence[Timed], vectors: Vectors) -> Vectors:
    """Blend in similar neighbours, because the scene that a query describes can span cuts."""
    starts, ends = np.array([(segment.start_s, segment.end_s) for segment in segments]).T
    mixed = np.empty_like(vectors)
    for at, vector in enumerate(vectors):
        near = np.maximum(starts - ends[at], starts[at] - ends) < _CONTEXT_S
        alike = np.clip((vectors[near] @ vector - _UNRELATED) / (1 - _UNRELATED), 0, 1)
        mixed[at] = (alike * np.sqrt(ends[near] - starts[near])) @ vectors[near]
    return _unit(mixed)


def _stored(encoder: ImageTextEncoder, embeddings: Vectors) -> Vectors:
    closest = np.sort(embeddings @ _typical_queries(encoder).T)[:, -_TYPICAL_COUNT:].mean(1)
    # The last column gives every vector the same length.
    return _unit(np.column_stack([embeddings, closest, np.sqrt(np.maximum(1 - closest**2, 0))]))


_typical: WeakKeyDictionary[ImageTextEncoder, Vectors] = WeakKeyDictionary()


def _typical_queries(encoder: ImageTextEncoder) -> Vectors:
    if encoder not in _typical:
        texts = (files(__package__) / "typical_queries.txt").read_text("utf-8").splitlines()
        _typical[encoder] = encoder.words(texts).numpy()
    return _typical[encoder]


def _unit(vectors: NDArray[np.floating]) -> Vectors:
    unit: Vectors = (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float32)
    return unit
