"""Telling a deleted file from one on a disk that is unplugged.

A device number cannot tell, since the next disk that is plugged in takes it over, and often the
same mount point too. So each entry has a name for its disk, and a missing file is surely gone only
if something else that is known to be on that disk is still there: the store, or an untouched video.
"""

import uuid
from collections.abc import Iterable
from pathlib import Path

from smartsight.errors import VideoError
from smartsight.library.store import Entry
from smartsight.media import Video

_STORE_DISK = "store"


class Disks:
    """The disks that are mounted now. Create it before any entry is brought up to date."""

    def __init__(self, store_path: Path, entries: Iterable[Entry]) -> None:
        self._store_device = store_path.stat().st_dev
        self._names = {self._store_device: _STORE_DISK}
        for entry in entries:
            is_named = not entry.disk.isdigit()  # a bare device number proves nothing
            if is_named and entry.disk not in self._names.values() and _is_untouched(entry):
                self._names.setdefault(Path(entry.path).stat().st_dev, entry.disk)

    def name_of(self, device: int) -> str:
        return self._names.setdefault(device, str(uuid.uuid4()))

    def is_surely_gone(self, entry: Entry) -> bool:
        """Tell whether a missing file was deleted, and its disk is not merely unplugged."""
        for place in (Path(entry.path), *Path(entry.path).parents):
            if place.is_dir():
                device = place.stat().st_dev
                if entry.disk.isdigit():
                    return int(entry.disk) == device == self._store_device
                return self._names.get(device) == entry.disk
            if place.is_symlink():  # it may lead to a disk that is not there
                return False
        return False


def _is_untouched(entry: Entry) -> bool:
    """Tell whether this is the very file that was indexed. A copy has another stamp."""
    try:
        return bool(entry.stamp) and entry.stamp == Video(Path(entry.path)).stamp()
    except VideoError:
        return False
