"""Videos that can be searched by what they show and what is said in them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from smartsight.batch.runner import OnCount, Runner, run_here
from smartsight.engine import SmartSight
from smartsight.errors import InputError, ModelError, StoreError
from smartsight.files import PATH_TYPES, FilePath
from smartsight.library.indexing import Changes, Indexing, is_under
from smartsight.library.inquiry import Cited, Hit, Inquiry
from smartsight.library.nearest import InMemory, Mirror, Mirrored
from smartsight.library.search import Where, ranked, spread_out
from smartsight.library.store import Store
from smartsight.models.loading import canonical_name
from smartsight.options import DEFAULT_ENCODER, IndexOptions, SourceOptions
from smartsight.retrieval import vectors
from smartsight.retrieval.encoder import encoder_of
from smartsight.video.sources import local_path


class Library:
    """Opens the store in `folder`, or creates it. `options` are the fields of `IndexOptions`."""

    def __init__(self, folder: FilePath, *, mirror: Mirror | None = None, **options: Any) -> None:
        self.options = IndexOptions.parse(options)
        wanted = self.options.encoder and canonical_name(self.options.encoder)
        self._store = Store(folder)
        recorded = self._store.fact("encoder")
        self.options.encoder = wanted or recorded or DEFAULT_ENCODER
        if recorded and recorded != self.options.encoder:
            self._accept_only_a_copy_of(recorded)
        self._index = Mirrored(self._store, mirror) if mirror else InMemory(self._store)

    def videos(self) -> list[str]:
        return sorted(entry.path for entry in self._store.entries())

    def add(
        self,
        paths: FilePath | Iterable[FilePath],
        *,
        on_progress: OnCount = lambda done, total: None,
        runner: Runner = run_here,
        prune: bool = False,
    ) -> Changes:
        """Embed what is new or changed in these files and folders, and drop what has left them.

        A missing video whose disk may only be unplugged is kept, unless `prune` is set.
        """
        indexing = Indexing(self._store, self.options, self._update_mirror)
        roots = [*map(_root, _paths(paths))]
        return indexing.run(roots, runner, self._check_weights, on_progress, prune)

    def remove(self, paths: FilePath | Iterable[FilePath]) -> list[str]:
        """Forget these videos, or all in these folders. No file is touched."""
        given = _paths(paths)
        roots = {*given, *map(_root, given)}  # a link that `add` followed keeps its own name
        found = [own for own in self.videos() if is_under(own, roots)]
        for path in found:
            self._store.drop(path)
        self._update_mirror()
        return found

    def search(
        self,
        query: str,
        count: int = 5,
        where: Where = lambda _: True,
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
        hits = ranked(self._store, self._index.nearest, query, vector, count, where)
        return spread_out(hits, count) if spread else hits[:count]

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

    def _update_mirror(self) -> None:
        if isinstance(self._index, Mirrored):
            self._index.catch_up()

    def _accept_only_a_copy_of(self, recorded: str) -> None:
        """The same weights can have another name, as when their folder has moved."""
        wanted = str(self.options.encoder)
        mismatch = StoreError(
            f"The store {str(self._store.path.parent)!r} was embedded with {recorded!r}, not "
            f"{wanted!r}. Leave out encoder, or index into a new folder."
        )
        try:
            fingerprint = encoder_of(self.options).fingerprint
        except ModelError as error:
            raise mismatch from error
        if fingerprint != self._store.fact("weights"):
            raise mismatch
        self._store.set_facts(encoder=wanted)

    def _check_weights(self, fingerprint: str) -> None:
        """A folder or a hub id can come to hold another model."""
        if (recorded := self._store.fact("weights")) is None:
            self._store.set_facts(encoder=str(self.options.encoder), weights=fingerprint)
        elif recorded != fingerprint:
            raise StoreError(
                f"The weights of {self.options.encoder!r} are not those that the store was "
                "embedded with. Index into a new folder."
            )


def _paths(paths: FilePath | Iterable[FilePath]) -> list[Path]:
    return [*map(local_path, [paths] if isinstance(paths, PATH_TYPES) else paths)]


def _root(path: Path) -> Path:
    """A linked file keeps its own name, as it does when its folder is added."""
    return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
