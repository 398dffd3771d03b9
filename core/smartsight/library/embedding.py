"""The work on one new video, which can run in another process."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from smartsight.base.control import Control, Progress
from smartsight.errors import LoadError, VideoError, cause_of
from smartsight.library.store import Entry
from smartsight.media import Video
from smartsight.models.auxiliary import IndexModels
from smartsight.models.image_text import ImageTextEncoder
from smartsight.options import IndexOptions
from smartsight.timeline.segments import Segment, meanings_of, split, with_screen_text
from smartsight.timeline.vectors import Vectors, embed_segments


@dataclass(frozen=True)
class Job:
    entry: Entry
    subtitles: Path | None


@dataclass(frozen=True)
class Embedded:
    segments: list[Segment]
    vectors: Vectors
    meanings: list[Vectors | None]  # of each segment's lines
    weights: str  # the encoder's fingerprint


@dataclass(frozen=True)
class Embedder:
    options: IndexOptions
    models: IndexModels
    on_progress: Callable[[Progress], object] | None  # within a video

    def __call__(self, jobs: Sequence[Job]) -> Iterator[tuple[Entry, Embedded | str]]:
        encoder = self.models.encoder()
        cancel = threading.Event()
        try:
            for job in jobs:
                try:
                    yield self._embed(encoder, job, Control(cancel, self.on_progress))
                except LoadError:  # a model is missing, so every video would fail
                    raise
                except VideoError as error:
                    yield job.entry, str(error)
                except Exception as error:
                    yield job.entry, f"Cannot index {job.entry.path!r}: {cause_of(error)}"
        finally:
            cancel.set()  # stops the thread that reads ahead

    def _embed(
        self, encoder: ImageTextEncoder, job: Job, control: Control
    ) -> tuple[Entry, Embedded]:
        entry = job.entry
        path = Path(entry.path)
        Video(path).content_digest()  # Ctrl-C can stop hashing here; `split` reuses the result
        options = self.options.model_copy(update=entry.settings())
        pictured = split(path, job.subtitles, options, self.models, control)
        segments, vectors = embed_segments(encoder, pictured)
        segments = with_screen_text(segments, options, self.models, control)
        meanings = meanings_of(segments, self.models)
        segments[0].video()  # raises if the file was still being written
        entry = replace(entry, digest=segments[0].digest, stamp=segments[0].stamp)
        return entry, Embedded(segments, vectors, meanings, encoder.fingerprint)
