"""Bringing a store up to date with files and folders."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from smartsight.base.control import Progress
from smartsight.base.runner import OnCount, Runner, run_here
from smartsight.errors import InputError, SmartSightError, VideoError
from smartsight.library.disks import Disks
from smartsight.library.embedding import Embedder, Job
from smartsight.library.store import Entry, Store
from smartsight.media import Video
from smartsight.media.catalog import VIDEO_SUFFIXES, files_under
from smartsight.media.sidecars import SUBTITLE_SUFFIXES, Sidecars
from smartsight.media.subtitle_files import UnusedSubtitlesError, choose_sidecar
from smartsight.models.auxiliary import IndexModels
from smartsight.options import IndexOptions


@dataclass
class Changes:
    """Paths, by what became of them. `added` includes those that had changed."""

    added: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    moved: list[str] = field(default_factory=list)  # or copied: known by their content
    removed: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)  # with the reason
    skipped: dict[str, str] = field(default_factory=dict)  # other files in the folders, and why

    def __str__(self) -> str:
        counts = {name: len(paths) for name, paths in vars(self).items()}
        return ", ".join(f"{n} {name}" for name, n in counts.items() if n or name != "skipped")


class Indexing:
    """One call of `Library.add`."""

    def __init__(
        self, store: Store, options: IndexOptions, models: IndexModels, on_saved: Callable[[], None]
    ) -> None:
        self._store = store
        self._options = options
        self._given = options.model_dump(exclude_unset=True)
        self._models = models
        self._on_saved = on_saved
        self._known = {entry.path: entry for entry in store.entries()}
        self._by_size: dict[int, list[Entry]] = defaultdict(list)
        for entry in self._known.values():
            self._by_size[entry.size].append(entry)
        self._sidecars = Sidecars()
        self._changes = Changes()
        self._disks = Disks(store.path, self._known.values())

    def run(
        self,
        roots: Sequence[Path],
        runner: Runner,
        check_weights: Callable[[str], object],
        on_progress: OnCount,
        prune: bool,
    ) -> Changes:
        # The videos of a folder that is missing stay: its disk may only be unplugged.
        absent = [root for root in roots if not root.exists() and str(root) not in self._known]
        for root in absent:
            self._fail(str(root), f"There is no file or folder {str(root)!r}.")
        if absent and len(absent) == len(roots):
            raise InputError(self._changes.failed[str(absent[0])])
        roots = [root for root in roots if str(root) not in self._changes.failed]
        paths = list(dict.fromkeys(path for root in roots for path in self._files(root)))
        jobs = [job for path in paths if (job := self._plan(path))]
        # Drop only after planning, which copies from the old entries of videos that have moved.
        self._drop_outdated({*roots}, jobs, prune)
        done = len(paths) - len(jobs)
        on_progress(done, len(paths))

        def within(progress: Progress) -> None:
            on_progress(done + progress.done / (progress.total + 1), len(paths))

        worker = Embedder(self._options, self._models, within if runner is run_here else None)
        for entry, outcome in runner(worker, jobs) if jobs else ():
            if isinstance(outcome, str):
                self._changes.failed[entry.path] = outcome
            else:
                check_weights(outcome.weights)
                self._store.put(entry, outcome.segments, outcome.vectors, outcome.meanings)
                self._changes.added.append(entry.path)
                self._on_saved()
            done += 1
            on_progress(done, len(paths))
        self._on_saved()
        return self._changes

    def _files(self, root: Path) -> Iterator[Path]:
        if not root.is_dir():
            if root.exists():
                yield root
            return
        for path in files_under(root, lambda e: self._fail(e.filename, e), follow_links=True):
            if path.suffix.lower() in VIDEO_SUFFIXES:
                yield path
            elif path.suffix.lower() in SUBTITLE_SUFFIXES:  # until its video claims it
                self._changes.skipped[str(path)] = "no video beside it has its name"
            elif path != self._store.path:
                self._changes.skipped[str(path)] = "it is not named as a video"

    def _plan(self, path: Path) -> Job | None:
        """Return the job that embeds a file, or None if it has failed or needs no embedding."""
        old = self._known.get(str(path))
        try:
            video = Video(path)
            stat = path.stat()
            sidecar, subtitles = self._subtitles(path)
            stamp = video.stamp()
            twins = self._by_size[stat.st_size]
            if old and stamp and old.stamp == stamp:
                digest = old.digest
            else:  # if no known video has this size, the worker can hash the file later
                digest = video.content_digest() if twins else ""
        except Exception as error:  # whatever one file raises, the others are still indexed
            self._fail(str(path), error)
            return None
        facts = str(path), digest, stamp, stat.st_size, self._disks.name_of(stat.st_dev), subtitles
        alike = [twin for twin in twins if twin.digest == digest]
        for twin in sorted(alike, key=lambda twin: twin is not old):
            wanted = Entry(*facts, **self._settings(twin))
            if _content(wanted) == _content(twin) and self._reuse(twin, wanted):
                return None
        return Job(Entry(*facts, **self._settings(old)), sidecar)

    def _subtitles(self, path: Path) -> tuple[Path | None, str]:
        """Return the video's subtitle file and its digest. Report and skip a bad file."""
        candidates = self._sidecars.of(path)
        for candidate in candidates:
            self._changes.skipped.pop(str(candidate), None)
        try:
            sidecar, problems = choose_sidecar(path, candidates)
        except VideoError:  # embedding reports this, after the file's old entry is dropped
            return None, ""
        for unused, error in problems.items():
            if isinstance(error, UnusedSubtitlesError):
                self._changes.skipped[str(unused)] = str(error)
            else:
                self._fail(str(unused), error)
        if not sidecar:
            return None, ""
        for unused in candidates[candidates.index(sidecar) + 1 :]:
            self._changes.skipped[str(unused)] = "its video has other subtitles"
        return sidecar, hashlib.sha256(sidecar.read_bytes()).hexdigest()

    def _settings(self, before: Entry | None) -> dict[str, Any]:
        """An entry's fields. An option that is left out stays as it was for that video."""
        options = self._options.model_copy(
            update=(before.settings() if before else {}) | self._given
        )
        return options.model_dump(include={"max_segment_s", "screen_text", "text_model"}) | {
            "speech_model": options.speech_model if options.speech else "",
            "language": options.language or "",
        }

    def _reuse(self, twin: Entry, wanted: Entry) -> bool:
        if twin.path == wanted.path:
            if (twin.stamp, twin.disk) != (wanted.stamp, wanted.disk):
                self._store.restamp(wanted)
            self._changes.unchanged.append(wanted.path)
            return True
        if not (stored := self._store.segments_of(twin.key)):  # replaced earlier in this call
            return False
        moved_from = twin.path if _is_missing(twin.path) else ""
        vectors = np.stack([row.vector for row in stored])
        meanings = [row.meanings for row in stored]
        self._store.put(wanted, [row.segment for row in stored], vectors, meanings, moved_from)
        self._known.pop(moved_from, None)
        self._known[wanted.path] = wanted
        self._by_size[wanted.size].append(wanted)
        self._changes.moved.append(wanted.path)
        return True

    def _drop_outdated(self, roots: Collection[Path], jobs: Sequence[Job], prune: bool) -> None:
        for entry in self._known.values():
            if not (is_under(entry.path, roots) and _is_missing(entry.path)):
                continue
            if prune or self._disks.is_surely_gone(entry):
                self._store.drop(entry.path)
                self._changes.removed.append(entry.path)
                self._changes.failed.pop(entry.path, None)  # a link that leads nowhere
            else:
                cause = "its disk may be unplugged. To forget it, use prune (--prune) or remove"
                self._fail(entry.path, f"{entry.path!r} is missing but kept: {cause}.")
        for job in jobs:  # a replaced file's segments are wrong, even if the new one turns out bad
            if (old := self._known.get(job.entry.path)) and old.digest != job.entry.digest:
                self._store.drop(old.path)

    def _fail(self, path: str, cause: object) -> None:
        if not isinstance(cause, str | SmartSightError):  # those already name the file
            cause = f"Cannot read {path!r}: {cause}."
        self._changes.failed[path] = str(cause)


def is_under(path: str, roots: Collection[Path]) -> bool:
    return any(place in roots for place in (Path(path), *Path(path).parents))


def _content(entry: Entry) -> tuple[object, ...]:
    speech = () if entry.subtitles else (entry.speech_model, entry.language)  # subtitles come first
    text = entry.screen_text, entry.text_model
    return entry.digest, entry.subtitles, entry.max_segment_s, speech, text


def _is_missing(path: str) -> bool:
    """A file that merely cannot be reached, as for lack of permission, is not missing."""
    try:
        Path(path).stat()
    except OSError as error:
        return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False
