"""What videos and images share: a source that may have to be fetched."""

import copy
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from smartsight.base.control import Control
from smartsight.media import identity
from smartsight.media.sources import Local, Source, as_plain_data, describe, fetch, naming_errors
from smartsight.media.spool import Spool
from smartsight.options import Access


class Medium:
    source: Source

    def fetched(self, access: Access | None = None, control: Control | None = None) -> Self:
        """Return this medium with its URL downloaded, or its path checked against `media_root`."""
        with self._naming_errors():
            source = fetch(self.source, access or Access(), control or Control())
        if source is self.source:
            return self
        local = copy.copy(self)
        local.source = source
        return local

    def stamp(self) -> str:
        """Return a cheap cache key for the source, or "" if only its pixels can identify it."""
        if isinstance(self.source, Path):
            with self._naming_errors():
                return identity.file_stamp(self.source)
        return self._fixed_digest if isinstance(self.source, bytes | Spool) else ""

    def content_digest(self) -> str:
        """The digest of the whole source, whatever the range."""
        if isinstance(self.source, bytes | Spool):
            return self._fixed_digest
        with self._naming_errors():
            return identity.content_digest(self._local())

    @cached_property
    def _fixed_digest(self) -> str:
        """Cached only for bytes and spools, because files and arrays can change."""
        return identity.content_digest(self._local())

    def _asdict(self) -> dict[str, Any]:
        """The constructor's arguments as plain data. Serialisers such as LangGraph's call this."""
        with self._naming_errors():
            return {"source": as_plain_data(self.source)}

    def _local(self, control: Control | None = None) -> Local:
        return fetch(self.source, Access(), control or Control())

    def _naming_errors(self) -> AbstractContextManager[None]:
        return naming_errors(type(self).__name__.lower(), describe(self.source))
