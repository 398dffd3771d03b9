"""Videos that can be searched by what they show and what is said in them."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from smartsight.batch.runner import OnCount, Runner, run_here
from smartsight.errors import InputError, StoreError
from smartsight.jsonl import FilePath
from smartsight.library.indexing import Changes, Indexing, encoder_of
from smartsight.library.nearest import InMemory, Mirror, Mirrored
from smartsight.library.store import Store
from smartsight.models.loading import canonical_name
from smartsight.options import DEFAULT_ENCODER, IndexOptions
from smartsight.retrieval import terms, vectors
from smartsight.retrieval.segments import Segment

_CANDIDATES = 32  # at least, from each of the two searches


@dataclass(frozen=True)
class Hit:
    id: str
    segment: Segment
    relevance: float  # from 0 to 1, by its frames or its text


class Library:
    """Opens the store in `folder`, or creates it. `options` are the fields of `IndexOptions`."""

    def __init__(self, folder: FilePath, *, mirror: Mirror | None = None, **options: Any) -> None:
        self.options = IndexOptions.parse(options)
        wanted = self.options.encoder and canonical_name(self.options.encoder)
        self._store = Store(folder, wanted or DEFAULT_ENCODER)
        self.options.encoder = recorded = self._store.fact("encoder")
        if wanted and wanted != recorded:
            raise StoreError(
                f"The store {os.fspath(folder)!r} was embedded with {recorded!r}, not {wanted!r}. "
                "Leave out encoder, or index into a new folder."
            )
        self._index = Mirrored(self._store, mirror) if mirror else InMemory(self._store)

    def videos(self) -> list[str]:
        return sorted(entry.path for entry in self._store.entries())

    def add(
        self,
        paths: FilePath | Iterable[FilePath],
        *,
        on_progress: OnCount = lambda done, total: None,
        runner: Runner = run_here,
    ) -> Changes:
        """Embed what is new or changed in these files and folders, and drop what has left them."""
        indexing = Indexing(self._store, self.options, self._update_mirror)
        return indexing.run(_roots(paths), runner, self._check_weights, on_progress)

    def remove(self, paths: FilePath | Iterable[FilePath]) -> list[str]:
        """Forget these videos, or all in these folders. No file is touched."""
        roots = _roots(paths)
        found = [own for own in self.videos() if any(map(Path(own).is_relative_to, roots))]
        for path in found:
            self._store.drop(path)
        self._update_mirror()
        return found

    def search(
        self, query: str, count: int = 5, where: Callable[[Segment], bool] = lambda _: True
    ) -> list[Hit]:
        """The most relevant segments, best first, of those that `where` accepts."""
        if not query.strip():
            raise InputError("The query is empty.")
        if count < 1:
            raise InputError(f"The number of results must be 1 or more, not {count}.")
        if not self._store.version()[0]:
            return []
        encoder = encoder_of(self.options)
        self._check_weights(encoder.fingerprint)
        vector = vectors.embed_query(encoder, query)
        counts, texts = self._store.term_counts(terms.query_terms(query))
        weighted, said = terms.weights(counts, texts), [t for t in counts if counts[t]]
        depth = max(count, _CANDIDATES)
        while True:
            nearest = self._index.nearest(vector, depth)
            ids = dict.fromkeys(nearest + self._store.saying(said, depth))
            found = [own for own in self._store.segments(ids) if where(own.segment)]
            if len({own.id for own in found} & {*nearest}) >= count or len(nearest) < depth:
                break
            depth *= 8
        seen = vectors.relevance(np.array([own.vector @ vector for own in found], np.float32))
        hits = [
            Hit(own.id, own.segment, _either(chance, weighted, own.segment.text))
            for own, chance in zip(found, seen.tolist(), strict=True)
        ]
        return sorted(hits, key=lambda hit: -hit.relevance)[:count]

    def _update_mirror(self) -> None:
        if isinstance(self._index, Mirrored):
            self._index.catch_up()

    def _check_weights(self, fingerprint: str) -> None:
        """A folder or a hub id can come to hold another model."""
        if (recorded := self._store.fact("weights")) is None:
            self._store.set_fact("weights", fingerprint)
        elif recorded != fingerprint:
            raise StoreError(
                f"The weights of {self.options.encoder!r} are not those that the store was "
                "embedded with. Index into a new folder."
            )


def relevance_of(query: str, segment: Segment, options: IndexOptions) -> float:
    """For a segment that no library has scored. Its frames are read and embedded."""
    encoder = encoder_of(options)
    [vector] = vectors.embed_ranges(encoder, [segment])
    seen = float(vectors.relevance(vector @ vectors.embed_query(encoder, query)))
    return _either(seen, dict.fromkeys(terms.query_terms(query), 1), segment.text)


def _either(seen: float, weighted: dict[str, float], text: str) -> float:
    """A segment is relevant if its frames are, or its text is."""
    return 1 - (1 - seen) * (1 - terms.relevance(weighted, terms.terms(text)))


def _roots(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    absolute = (Path(path).expanduser().absolute() for path in listed)
    # A linked file keeps its own name, as it does when its folder is added.
    return [own.resolve() if own.is_dir() else own.parent.resolve() / own.name for own in absolute]
