"""Uploaded files, named by their content, so that every replica gives one the same id."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import IO, Any

from smartsight.errors import VideoError
from smartsight.media.spool import Spool
from smartsight_integrations.wire.requests import FILE_PREFIX
from smartsight_integrations.wire.results import TooLargeError, UnknownFileError
from smartsight_integrations.wire.settings import ServerSettings

_MOST_FILES = 500  # each is an open file


@dataclass
class Upload:
    spool: Spool  # it has no path, and lasts as long as any request still reads it
    name: str
    created_s: float
    expires_s: float = 0

    @property
    def id(self) -> str:
        return FILE_PREFIX + self.spool.digest

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "object": "file",
            "bytes": self.spool.size,
            "created_at": int(self.created_s),
            "expires_at": int(self.expires_s),
            "filename": self.name,
            "purpose": "vision",
            "status": "processed",
        }


class Uploads:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._by_id: OrderedDict[str, Upload] = OrderedDict()  # least recently used first
        self._lock = threading.RLock()

    @property
    def nbytes(self) -> int:
        with self._lock:
            return sum(upload.spool.size for upload in self._by_id.values())

    def add(self, file: IO[bytes], size: int, name: str) -> Upload:
        most = min(self._settings.max_upload_bytes, self._settings.max_stored_bytes)
        if size > most:
            raise TooLargeError(f"The file is past the server's limit of {most:,} bytes.")
        try:
            spool = Spool(iter(lambda: file.read(2**20), b""), most, repr(name))
        except VideoError as error:
            raise TooLargeError("The server has no room for the file.") from error
        upload = Upload(spool, name, time.time())
        with self._lock:
            self._renew(upload)
            self.drop_stale()
        return upload

    def get(self, file_id: str) -> Upload:
        with self._lock:
            self.drop_stale()
            if (upload := self._by_id.get(file_id)) is None:
                raise UnknownFileError(
                    "There is no such file. It may have expired: upload it again."
                )
            self._renew(upload)
            return upload

    def delete(self, file_id: str) -> None:
        with self._lock:
            self.get(file_id)
            del self._by_id[file_id]

    def drop_stale(self) -> None:
        with self._lock:
            while self._by_id and (
                next(iter(self._by_id.values())).expires_s < time.time()
                or len(self._by_id) > _MOST_FILES
                or self.nbytes > self._settings.max_stored_bytes
            ):
                self._by_id.popitem(last=False)

    def _renew(self, upload: Upload) -> None:
        upload.expires_s = time.time() + self._settings.upload_lifetime_s
        self._by_id[upload.id] = upload
        self._by_id.move_to_end(upload.id)
