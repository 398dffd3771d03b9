"""Fetching a URL within the caller's limits."""

import http.client
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, closing

from smartsight.base.control import Control
from smartsight.errors import VideoError
from smartsight.media.spool import Spool
from smartsight.media.url import Url
from smartsight.media.web import Client, cause_without_secrets
from smartsight.options import Access

_POLL_S = 0.05


def download(url: Url, access: Access, control: Control) -> Spool:
    """Download in a thread, so that a stalled DNS lookup or server cannot block the caller."""
    if not access.max_download_bytes:
        raise VideoError("max_download_bytes=0 forbids downloads")
    transfer = _Transfer(url, access)
    timeout_s = access.download_timeout_s
    deadline_s = time.monotonic() + timeout_s
    threading.Thread(target=transfer.run, name="smartsight-download", daemon=True).start()
    with closing(transfer):
        while not wait([transfer.outcome], _POLL_S).done:
            control.raise_if_stopped()
            if time.monotonic() > deadline_s:
                raise VideoError(f"it took longer than download_timeout_s={timeout_s:g}")
    if isinstance(outcome := transfer.outcome.result(), str):
        raise VideoError(outcome)
    return outcome


class _Transfer:
    def __init__(self, url: Url, access: Access) -> None:
        self._url = url
        self._access = access
        self._client = Client(access, access.download_timeout_s + 1)
        # A failure is passed on as text, because an exception could quote the URL's credentials.
        self.outcome: Future[Spool | str] = Future()

    def run(self) -> None:
        try:
            with ExitStack() as stack:
                response, _ = self._client.get(self._url, stack)
                label = f"at {self._url.origin}"
                spool = Spool(self._body(response), self._access.max_download_bytes, label)
                self.outcome.set_result(spool)
        except Exception as error:
            self.outcome.set_result(cause_without_secrets(error))

    def close(self) -> None:
        self._client.close()

    def _body(self, response: http.client.HTTPResponse) -> Iterator[bytes]:
        limit = self._access.max_download_bytes
        if (response.length or 0) > limit:
            raise VideoError(f"its {response.length:,} bytes are past max_download_bytes={limit}")
        while not self._client.is_closed and (chunk := response.read(2**20)):
            yield chunk
        if response.length:
            raise VideoError(f"the download ended {response.length:,} bytes early")
