"""Videos that can be searched by what they show and what is said in them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from smartsight.batch.runner import OnCount, Runner, run_here
from smartsight.engine import SmartSight
from smartsight.errors import InputError, StoreError
from smartsight.jsonl import PATH_TYPES, FilePath
from smartsight.library.indexing import Changes, Indexing, is_under
from smartsight.library.inquiry import Cited, Hit, Inquiry
from smartsight.library.nearest import InMemory, Mirror, Mirrored
from smartsight.library.store import Store, Stored
from smartsight.models.loading import canonical_name
from smartsight.options import DEFAULT_ENCODER, IndexOptions, SourceOptions
from smartsight.retrieval import terms, vectors
from smartsight.retrieval.encoder import encoder_of
from smartsight.retrieval.segments import Segment
from smartsight.retrieval.vectors import Vectors
from smartsight.video.sources import local_path

_CANDIDATES_PER_HIT = 12  # from each of the two searches
_CLOSE_S = 20


class Library:
    """Opens the store in `folder`, or creates it. `options` are the fields of `IndexOptions`."""

    def __init__(self, folder: FilePath, *, mirror: Mirror | None = None, **options: Any) -> None:
        self.options = IndexOptions.parse(options)
        wanted = self.options.encoder and canonical_name(self.options.encoder)
        self._store = Store(folder)
        recorded = self._store.fact("encoder")
        self.options.encoder = recorded or wanted or DEFAULT_ENCODER
        if wanted and wanted != self.options.encoder:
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
        roots = {*_roots(paths)}
        found = [own for own in self.videos() if is_under(own, roots)]
        for path in found:
            self._store.drop(path)
        self._update_mirror()
        return found

    def search(
        self,
        query: str,
        count: int = 5,
        where: Callable[[Segment], bool] = lambda _: True,
        spread: bool = True,
    ) -> list[Hit]:
        """The most relevant segments that `where` accepts, best first.

        With `spread`, one that lies close to a better one is given only if there are no others.
        """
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
        weighted = terms.weights(counts, texts)
        found = self._candidates(vector, counts, count, where)
        seen = vectors.relevance(np.array([own.vector @ vector for own in found], np.float32))
        hits = [
            Hit(own.id, own.segment, _either(chance, weighted, own.segment.text))
            for own, chance in zip(found, seen.tolist(), strict=True)
        ]
        chosen = (_spread(_best_first(hits)) if spread else _best_first(hits))[:count]
        return _best_first(chosen)

    def ask(
        self, question: str, engine: SmartSight | Callable[[], SmartSight], **options: Any
    ) -> Cited:
        """`options` are `SourceOptions` and the engine's. A function that gives the engine is
        called only if a segment is relevant, and its engine's gate has to be in `options`."""
        sources, loaded = SourceOptions.take(options), engine
        own = (
            loaded.options.model_dump(exclude_unset=True) if isinstance(loaded, SmartSight) else {}
        )
        options = {"on_low_confidence": "abstain"} | own | options
        get_engine = (lambda: loaded) if isinstance(loaded, SmartSight) else loaded
        hits = self.search(question, spread=False)  # neighbours join into one range
        return Inquiry(question, hits, sources, get_engine, options).answer()

    def _candidates(
        self, vector: Vectors, counts: dict[str, int], count: int, where: Callable[[Segment], bool]
    ) -> list[Stored]:
        usual = _CANDIDATES_PER_HIT * max(count, 5)
        for depth in (usual, 8 * usual):
            nearest = self._index.nearest(vector, depth)
            ids = dict.fromkeys(nearest + self._store.saying(counts, depth))
            found = [own for own in self._store.segments(ids) if where(own.segment)]
            if len({own.id for own in found} & {*nearest}) >= count or len(nearest) < depth:
                return found
        return self._store.segments(self._store.ids_where(where))  # the filter leaves few

    def _update_mirror(self) -> None:
        if isinstance(self._index, Mirrored):
            self._index.catch_up()

    def _check_weights(self, fingerprint: str) -> None:
        """A folder or a hub id can come to hold another model."""
        if (recorded := self._store.fact("weights")) is None:
            self._store.set_facts(encoder=str(self.options.encoder), weights=fingerprint)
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


def _best_first(hits: Iterable[Hit]) -> list[Hit]:
    return sorted(hits, key=lambda hit: -hit.relevance)


def _spread(hits: Iterable[Hit]) -> list[Hit]:
    """The shots of one scene would otherwise fill every place."""
    apart, close = [], []
    taken: dict[str, list[Segment]] = defaultdict(list)
    for hit in hits:
        own, others = hit.segment, taken[hit.segment.file_path]
        if any(max(own.start_s - o.end_s, o.start_s - own.end_s) < _CLOSE_S for o in others):
            close.append(hit)
        else:
            apart.append(hit)
            others.append(own)
    return apart + close


def _either(seen: float, weighted: dict[str, float], text: str) -> float:
    """A segment is relevant if its frames are, or its text is."""
    return 1 - (1 - seen) * (1 - terms.relevance(weighted, terms.terms(text)))


def _roots(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    listed = [paths] if isinstance(paths, PATH_TYPES) else paths
    absolute = map(local_path, listed)
    # A linked file keeps its own name, as it does when its folder is added.
    return [own.resolve() if own.is_dir() else own.parent.resolve() / own.name for own in absolute]
