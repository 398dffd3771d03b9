"""What videos and images share: a source that may have to be fetched."""

import copy
from contextlib import AbstractContextManager
from typing import Any, Self

from smartsight.control import Control
from smartsight.options import Access
from smartsight.video.sources import Local, Source, as_plain_data, describe, fetch, naming_errors
from smartsight.video.url import Url


class Medium:
    source: Source

    def fetched(self, access: Access | None = None, control: Control | None = None) -> Self:
        """The same, with a URL downloaded or a path checked against `access.media_root`."""
        with self._naming_errors():
            source = fetch(self.source, access or Access(), control or Control())
        if source is self.source:
            return self
        local = copy.copy(self)
        local.source = source
        return local

    def _asdict(self) -> dict[str, Any]:
        """The constructor's arguments as plain data. Serialisers such as LangGraph's call this."""
        with self._naming_errors():
            return {"source": as_plain_data(self.source)}

    def _local(self, control: Control | None = None) -> Local:
        source = self.source
        return fetch(source, Access(), control or Control()) if isinstance(source, Url) else source

    def _naming_errors(self) -> AbstractContextManager[None]:
        return naming_errors(type(self).__name__.lower(), describe(self.source))
