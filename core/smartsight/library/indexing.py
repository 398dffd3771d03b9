"""Bringing a store up to date with files and folders."""

import hashlib
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from uuid import uuid4

import numpy as np

from smartsight.batch.runner import OnCount, Runner, run_here
from smartsight.control import Control, Progress
from smartsight.errors import InputError, VideoError
from smartsight.library.store import Entry, Store
from smartsight.models.loading import choose_device
from smartsight.options import DEFAULT_ENCODER, IndexOptions
from smartsight.retrieval.encoder import ImageTextEncoder, encoder_for
from smartsight.retrieval.segments import Segment, split, stamp_of
from smartsight.retrieval.subtitles import Sidecars
from smartsight.retrieval.vectors import Vectors, embed_segments
from smartsight.video import Video
from smartsight.video.catalog import videos_under


@dataclass
class Changes:
    """Paths, by what became of them. `added` includes those that had changed."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)  # or copied: known by their content
    removed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # with the reason

    def __str__(self) -> str:
        return ", ".join(f"{len(paths)} {name}" for name, paths in vars(self).items())


@dataclass(frozen=True)
class _Job:
    entry: Entry
    subtitles: Path | None


@dataclass(frozen=True)
class _Embedded:
    segments: list[Segment]
    vectors: Vectors
    weights: str  # the encoder's fingerprint


def encoder_of(options: IndexOptions) -> ImageTextEncoder:
    name, device = options.encoder or DEFAULT_ENCODER, choose_device(options.device)
    return encoder_for(name, device, options.local_files_only)


@dataclass(frozen=True)
class _Embedder:
    options: IndexOptions
    on_progress: Callable[[Progress], object] | None  # within a video

    def __call__(self, jobs: Sequence[_Job]) -> Iterator[tuple[Entry, _Embedded | str]]:
        encoder, cancel = encoder_of(self.options), threading.Event()
        try:
            for job in jobs:
                try:
                    yield self._embed(encoder, job, Control(cancel, self.on_progress))
                except (VideoError, InputError) as error:
                    yield job.entry, str(error)
        finally:
            cancel.set()  # stops the thread that reads ahead

    def _embed(
        self, encoder: ImageTextEncoder, job: _Job, control: Control
    ) -> tuple[Entry, _Embedded]:
        pictured = split(Path(job.entry.path), job.subtitles, self.options, control)
        segments, vectors = embed_segments(encoder, pictured)
        segments[0].video()  # raises if the file was still being written
        entry = replace(job.entry, digest=segments[0].digest, stamp=segments[0].stamp)
        return entry, _Embedded(segments, vectors, encoder.fingerprint)


class Indexing:
    """One call of `Library.add`."""

    def __init__(self, store: Store, options: IndexOptions, on_saved: Callable[[], object]) -> None:
        self._store, self._options, self._on_saved = store, options, on_saved
        self._known = {entry.path: entry for entry in store.entries()}
        self._by_digest: dict[str, list[Entry]] = defaultdict(list)
        for entry in self._known.values():
            self._by_digest[entry.digest].append(entry)
        self._sidecars, self.changes = Sidecars(), Changes()

    def run(
        self,
        roots: Sequence[Path],
        runner: Runner,
        check_weights: Callable[[str], object],
        on_progress: OnCount,
    ) -> Changes:
        paths = list(dict.fromkeys(path for root in roots for path in self._files(root)))
        jobs = [job for path in paths if (job := self._plan(path))]
        # After the planning, which copies from entries whose files have moved.
        for entry in list(self._known.values()):
            inside = any(Path(entry.path).is_relative_to(root) for root in roots)
            if inside and _is_gone(entry.path):
                self._store.drop(entry.path)
                self.changes.removed.append(entry.path)
        for job in jobs:  # a replaced file's segments are wrong, even if the new one turns out bad
            if (old := self._known.get(job.entry.path)) and old.digest != job.entry.digest:
                self._store.drop(old.path)
        done = len(paths) - len(jobs)
        on_progress(done, len(paths))

        def within(progress: Progress) -> None:
            on_progress(done + progress.done / (progress.total + 1), len(paths))

        worker = _Embedder(self._options, within if runner is run_here else None)
        for entry, outcome in runner(worker, jobs) if jobs else ():
            if isinstance(outcome, str):
                self.changes.failed[entry.path] = outcome
            else:
                check_weights(outcome.weights)
                self._store.put(entry, outcome.segments, outcome.vectors)
                self.changes.added.append(entry.path)
                self._on_saved()
            on_progress(done := done + 1, len(paths))
        self._on_saved()
        return self.changes

    def _files(self, root: Path) -> Iterator[Path]:
        def report(error: OSError) -> None:
            self.changes.failed[error.filename] = (
                f"Cannot list {error.filename!r}: {error.strerror}."
            )

        if root.is_dir():
            yield from videos_under(root, report)
        elif root.exists():
            yield root
        elif str(root) not in self._known:
            # Its videos stay: a disk may only be unplugged.
            raise InputError(f"There is no file or folder {str(root)!r}.")

    def _plan(self, path: Path) -> _Job | None:
        """The work that a file needs; None if it needs no embedding."""
        old, options = self._known.get(str(path)), self._options
        try:
            video, sidecar = Video(path), self._sidecars.of(path)
            stamp = stamp_of(video)
            if old and stamp and old.stamp == stamp:
                digest = old.digest
            elif self._known:
                digest = video.content_digest()
            else:  # nothing to compare with, so reading it can wait for its worker
                digest = ""
            subtitles = hashlib.sha256(sidecar.read_bytes()).hexdigest() if sidecar else ""
        except (VideoError, OSError) as error:
            self.changes.failed[str(path)] = str(error)
            return None
        speech_model = options.speech_model if options.speech else ""
        wanted = Entry(str(path), digest, stamp, subtitles, options.max_segment_s, speech_model)
        if old and self._serves(old, wanted):
            if stamp != old.stamp:
                self._store.restamp(old.key, stamp)
            self.changes.unchanged.append(old.path)
            return None
        twins = (twin for twin in self._by_digest[digest] if self._serves(twin, wanted))
        return None if any(self._copy(twin, wanted) for twin in twins) else _Job(wanted, sidecar)

    def _serves(self, old: Entry, wanted: Entry) -> bool:
        """Leaving out an option does not undo the work that it did."""
        any_length = "max_segment_s" not in self._options.model_fields_set
        return (
            (old.digest, old.subtitles) == (wanted.digest, wanted.subtitles)
            and (any_length or old.max_segment_s == wanted.max_segment_s)
            and wanted.speech_model in ("", old.speech_model)
        )

    def _copy(self, twin: Entry, wanted: Entry) -> bool:
        if not (stored := self._store.segments_of(twin.key)):  # replaced earlier in this call
            return False
        entry = replace(twin, path=wanted.path, stamp=wanted.stamp, key=str(uuid4()))
        moved_from = twin.path if _is_gone(twin.path) else ""
        vectors = np.stack([own.vector for own in stored])
        self._store.put(entry, [own.segment for own in stored], vectors, moved_from)
        self._known.pop(moved_from, None)
        self._known[entry.path] = entry
        self._by_digest[entry.digest].append(entry)
        self.changes.moved.append(entry.path)
        return True


def _is_gone(path: str) -> bool:
    """Not merely out of reach."""
    try:
        os.stat(path)  # noqa: PTH116
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
