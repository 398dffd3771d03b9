"""Bringing a store up to date with files and folders."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from smartsight.batch.runner import OnCount, Runner, run_here
from smartsight.control import Progress
from smartsight.errors import InputError, VideoError
from smartsight.library.embedding import Embedder, Job
from smartsight.library.store import Entry, Store
from smartsight.options import IndexOptions
from smartsight.retrieval.segments import stamp_of
from smartsight.retrieval.subtitles import Sidecars, read_subtitles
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


class Indexing:
    """One call of `Library.add`."""

    def __init__(self, store: Store, options: IndexOptions, on_saved: Callable[[], object]) -> None:
        self._store, self._options, self._on_saved = store, options, on_saved
        self._known = {entry.path: entry for entry in store.entries()}
        self._by_size: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._known.values():
            self._by_size[entry.size].append(entry)
        self._sidecars, self._changes = Sidecars(), Changes()

    def run(
        self,
        roots: Sequence[Path],
        runner: Runner,
        check_weights: Callable[[str], object],
        on_progress: OnCount,
    ) -> Changes:
        # The videos of a folder that is missing stay: its disk may only be unplugged.
        for root in (absent := [r for r in roots if not r.exists() and str(r) not in self._known]):
            self._fail(str(root), f"There is no file or folder {str(root)!r}.")
        if absent and len(absent) == len(roots):
            raise InputError(self._changes.failed[str(absent[0])])
        roots = [root for root in roots if str(root) not in self._changes.failed]
        paths = list(dict.fromkeys(path for root in roots for path in self._files(root)))
        jobs = [job for path in paths if (job := self._plan(path))]
        self._drop_outdated({*roots}, jobs)  # after the planning, which copies from moved videos
        on_progress(done := len(paths) - len(jobs), len(paths))

        def within(progress: Progress) -> None:
            on_progress(done + progress.done / (progress.total + 1), len(paths))

        worker = Embedder(self._options, within if runner is run_here else None)
        for entry, outcome in runner(worker, jobs) if jobs else ():
            if isinstance(outcome, str):
                self._changes.failed[entry.path] = outcome
            else:
                check_weights(outcome.weights)
                self._store.put(entry, outcome.segments, outcome.vectors)
                self._changes.added.append(entry.path)
                self._on_saved()
            on_progress(done := done + 1, len(paths))
        self._on_saved()
        return self._changes

    def _files(self, root: Path) -> Iterator[Path]:
        if root.is_dir():
            yield from videos_under(root, lambda e: self._fail(e.filename, e), follow_links=True)
        elif root.exists():
            yield root

    def _plan(self, path: Path) -> Job | None:
        """The work that a file needs; None if it needs no embedding."""
        old = self._known.get(str(path))
        try:
            video, stat, (sidecar, subtitles) = Video(path), path.stat(), self._subtitles(path, old)
            stamp, twins = stamp_of(video), self._by_size[stat.st_size]
            if old and stamp and old.stamp == stamp:
                digest = old.digest
            else:  # with nothing to compare it with, reading it can wait for its worker
                digest = video.content_digest() if twins else ""
        except (VideoError, OSError) as error:
            self._fail(str(path), error)
            return None
        facts = str(path), digest, stamp, stat.st_size, str(stat.st_dev), subtitles
        alike = [twin for twin in twins if twin.digest == digest]
        for twin in sorted(alike, key=lambda twin: twin is not old):
            wanted = Entry(*facts, *self._settings(twin))
            if _content(wanted) == _content(twin) and self._reuse(twin, wanted):
                return None
        return Job(Entry(*facts, *self._settings(old)), sidecar)

    def _subtitles(self, path: Path, old: Entry | None) -> tuple[Path | None, str]:
        """The file and its digest. A bad one is reported, and its video goes on without it."""
        if (sidecar := self._sidecars.of(path)) is None:
            return None, ""
        try:
            digest = hashlib.sha256(sidecar.read_bytes()).hexdigest()
            if not old or old.subtitles != digest:
                read_subtitles(sidecar)
        except (InputError, OSError) as error:
            self._fail(str(sidecar), error)
            return None, ""
        return sidecar, digest

    def _settings(self, before: Entry | None) -> tuple[float, str]:
        """An option that is left out stays as it was for that video."""
        options, given = self._options, self._options.model_fields_set
        length_s, model = options.max_segment_s, options.speech_model
        if before and "max_segment_s" not in given:
            length_s = before.max_segment_s
        if before and before.speech_model and "speech_model" not in given:
            model = before.speech_model
        speech = options.speech if "speech" in given else bool(before and before.speech_model)
        return length_s, model if speech else ""

    def _reuse(self, twin: Entry, wanted: Entry) -> bool:
        if twin.path == wanted.path:
            if (twin.stamp, twin.disk) != (wanted.stamp, wanted.disk):
                self._store.restamp(wanted)
            self._changes.unchanged.append(wanted.path)
            return True
        if not (stored := self._store.segments_of(twin.key)):  # replaced earlier in this call
            return False
        moved_from = twin.path if _is_missing(twin.path) else ""
        vectors = np.stack([own.vector for own in stored])
        self._store.put(wanted, [own.segment for own in stored], vectors, moved_from)
        self._known.pop(moved_from, None)
        self._known[wanted.path] = wanted
        self._by_size[wanted.size].append(wanted)
        self._changes.moved.append(wanted.path)
        return True

    def _drop_outdated(self, roots: Collection[Path], jobs: Sequence[Job]) -> None:
        known = self._known.values()
        missing = [own for own in known if is_under(own.path, roots) and _is_missing(own.path)]
        # A disk can get another number when it is mounted again.
        present = {own.disk for own in known if not _is_missing(own.path)} if missing else set()
        for entry in missing:
            folder = next(parent for parent in Path(entry.path).parents if parent.is_dir())
            if entry.disk in present or entry.disk == str(folder.stat().st_dev):
                self._store.drop(entry.path)
                self._changes.removed.append(entry.path)
            else:
                cause = "its disk seems to be unplugged. Call remove to forget it"
                self._fail(entry.path, f"{entry.path!r} is missing but kept: {cause}.")
        for job in jobs:  # a replaced file's segments are wrong, even if the new one turns out bad
            if (old := self._known.get(job.entry.path)) and old.digest != job.entry.digest:
                self._store.drop(old.path)

    def _fail(self, path: str, cause: object) -> None:
        is_os = isinstance(cause, OSError)
        self._changes.failed[path] = f"Cannot read {path!r}: {cause}." if is_os else str(cause)


def is_under(path: str, roots: Collection[Path]) -> bool:
    return any(place in roots for place in (Path(path), *Path(path).parents))


def _content(entry: Entry) -> tuple[object, ...]:
    speech_model = "" if entry.subtitles else entry.speech_model  # subtitles come first
    return entry.digest, entry.subtitles, entry.max_segment_s, speech_model


def _is_missing(path: str) -> bool:
    """Not merely out of reach."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
