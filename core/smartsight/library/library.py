"""Videos that can be searched by what they show and what is said in them."""

import gc
from collections.abc import Callable, Generator, Iterable, Mapping
from pathlib import Path
from typing import Any, Self, Unpack

from smartsight.answer import Streamed
from smartsight.base.files import PATH_TYPES, FilePath
from smartsight.base.runner import OnCount, Runner, run_here
from smartsight.base.workers import Workers
from smartsight.calls import Engine
from smartsight.errors import InputError, ModelError, StoreError
from smartsight.keywords import AsyncLibraryKeywords, IndexKeywords, LibraryKeywords
from smartsight.library.citing import Cited, LibraryQuestion
from smartsight.library.indexing import Changes, Indexing, is_under
from smartsight.library.meanings import Meanings
from smartsight.library.nearest import InMemory, Mirror, Mirrored
from smartsight.library.ranges import Hit, Range
from smartsight.library.search import Where, ranked, spread_out
from smartsight.library.store import Store
from smartsight.media.sources import local_path
from smartsight.models.auxiliary import IndexModels
from smartsight.models.loading import canonical_name
from smartsight.options import DEFAULT_ENCODER, IndexOptions, SourceOptions
from smartsight.timeline import vectors

EngineOrMaker = Engine | Callable[[], Engine]


class Library:
    """Videos that can be searched and asked about.

    Args:
        folder: The store's folder. It is created if it is missing.
        mirror: A vector store that finds the nearest segments in place of the library's index.
        **options: How videos are split and embedded. See `docs/library.md`.

    Example:
        >>> with Library("store") as library:
        ...     library.add("videos")
        ...     print(library.search("a red car")[0].segment.label)
    """

    def __init__(
        self, folder: FilePath, *, mirror: Mirror | None = None, **options: Unpack[IndexKeywords]
    ) -> None:
        self.options = IndexOptions.parse(options)
        self._models = IndexModels(self.options)
        self._workers = Workers()
        wanted = canonical_name(self.options.encoder) if self.options.encoder else None
        self._store = Store(folder)
        recorded = self._store.fact("encoder")
        self.options.encoder = wanted or recorded or DEFAULT_ENCODER
        if recorded and recorded != self.options.encoder:
            self._accept_only_a_copy_of(recorded)
        self._index = Mirrored(self._store, mirror) if mirror else InMemory(self._store)
        if "text_model" not in self.options.model_fields_set:
            self.options.text_model = self._store.fact("text_model") or self.options.text_model
        self._meanings = Meanings(self._store, self._models, self.options.text_model)

    def videos(self) -> list[str]:
        """The paths of the videos in the library."""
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

        Args:
            paths: Video files, or folders to look through.
            on_progress: Called with the number of videos that are done, and the total.
            runner: Where the work runs, such as a `RayRunner`.
            prune: Also drop a missing video whose disk may only be unplugged.

        Returns:
            The files that were added, moved, removed, skipped and so on.
        """
        indexing = Indexing(self._store, self.options, self._models, self._update_mirror)
        roots = [*map(_root, _paths(paths))]
        changes = indexing.run(roots, runner, self._check_weights, on_progress, prune)
        if changes.added:
            self._store.set_facts(text_model=self.options.text_model)
        return changes

    def remove(self, paths: FilePath | Iterable[FilePath]) -> list[str]:
        """Forget these videos, or all in these folders. No file is touched."""
        given = _paths(paths)
        roots = {*given, *map(_root, given)}  # a link that `add` followed keeps its own name
        found = [path for path in self.videos() if is_under(path, roots)]
        for path in found:
            self._store.drop(path)
        self._update_mirror()
        return found

    def search(
        self, query: str, count: int = 5, where: Where | None = None, spread: bool = True
    ) -> list[Hit]:
        """Find segments by what they show and what is said in them.

        Args:
            query: A description, a question, or words that are said.
            count: The most segments to give.
            where: Takes a segment, and says whether it may be given.
            spread: Leave out a segment that lies close to a better one, unless too few are left.

        Returns:
            The segments, each with its relevance from 0 to 1, best first.

        Example:
            >>> library.search("a red car", where=lambda segment: segment.start_s < 60)
        """
        if not query.strip():
            raise InputError("The query is empty.")
        if where is not None and not callable(where):
            raise InputError("where must be a function that takes a segment.")
        if count < 1:
            raise InputError(f"The number of results must be 1 or more, not {count}.")
        if not self._store.version()[0]:
            return []
        encoder = self._models.encoder()
        self._check_weights(encoder.fingerprint)
        vector = vectors.embed_query(encoder, query)
        where = where or (lambda _: True)
        hits = ranked(self._store, self._index.nearest, self._meanings, query, vector, count, where)
        return spread_out(hits, count) if spread else hits[:count]

    def ask(
        self,
        question: str,
        engine: EngineOrMaker,
        *,
        where: Where | None = None,
        **options: Unpack[LibraryKeywords],
    ) -> Cited:
        """Answer from the most relevant ranges of the videos, or say that none is relevant.

        Args:
            question: It is searched for, and then put to the model.
            engine: The engine, or a function that gives it. The function is called only if a
                segment is relevant, so its engine's gate has to be in `options`.
            where: As for `search`.
            **options: How to retrieve, and the engine's options. A rejected answer becomes a
                refusal, unless `on_low_confidence` says otherwise.

        Returns:
            The answer, and the ranges that it is from.

        Example:
            >>> library.ask("What color is the car?", engine, min_confidence=0.7).metadata()
        """
        return self._question(question, engine, where, options).answer()

    def stream(
        self,
        question: str,
        engine: EngineOrMaker,
        *,
        where: Where | None = None,
        **options: Unpack[LibraryKeywords],
    ) -> Generator[Range | Streamed | Cited]:
        """Like `ask`, but yield the cited ranges, pieces of text, and last what `ask` returns."""
        yield from self._question(question, engine, where, options).stream()

    async def aask(
        self,
        question: str,
        engine: EngineOrMaker,
        *,
        where: Where | None = None,
        **options: Unpack[AsyncLibraryKeywords],
    ) -> Cited:
        """`ask` as a coroutine. Cancelling its task stops the work."""
        return await self._workers.call(
            lambda cancel: self.ask(question, engine, where=where, cancel=cancel, **options)
        )

    def close(self) -> None:
        """Free the library's models and its index in memory. A later call loads them again."""
        self._models.release()
        self._workers = Workers()
        if isinstance(self._index, InMemory):
            self._index = InMemory(self._store)
        self._meanings = Meanings(self._store, self._models, self.options.text_model)
        gc.collect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _question(
        self, question: str, engine: EngineOrMaker, where: Where | None, options: Mapping[str, Any]
    ) -> LibraryQuestion:
        if not isinstance(engine, Engine) and not callable(engine):
            raise InputError(f"engine must be a SmartSight, not {type(engine).__name__}.")
        given = dict(options)
        sources = SourceOptions.take(given)
        if isinstance(engine, Engine):
            given = engine.options.model_dump(exclude_unset=True) | given
        get_engine: Any = (lambda: engine) if isinstance(engine, Engine) else engine
        # The hits are not spread out, because neighbours join into one range.
        hits = self.search(question, sources.similarity_top_k, where, spread=False)
        return LibraryQuestion(question, hits, sources, get_engine, given, self._models.intent)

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
            fingerprint = self._models.encoder().fingerprint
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
