"""The videos that someone else, such as a planning model, may choose among by name."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from smartsight.base.files import user_path
from smartsight.errors import InputError, VideoError
from smartsight.media.url import Url
from smartsight.media.video import Video, VideoSource

_ENDINGS = """3g2 3gp asf avi dv f4v flv gif ivf m2ts m4v mkv mov mp4 mpeg mpg mts mxf nut ogv qt rm
    rmvb ts vob webm wmv y4m"""
VIDEO_SUFFIXES = frozenset(f".{ending}" for ending in _ENDINGS.split())


def files_under(
    root: Path, on_error: Callable[[OSError], object] | None = None, follow_links: bool = False
) -> Iterator[Path]:
    """Yield the files in sorted order, without hidden ones such as macOS's `._clip.mp4`."""
    seen = set()
    for folder, subfolders, files in os.walk(root, onerror=on_error, followlinks=follow_links):
        if (real := os.path.realpath(folder)) in seen:  # links can make a loop
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith("."))
        for name in sorted(files):
            if not name.startswith("."):
                yield Path(folder, name)


class Catalog:
    """Registered `videos`, the files under `root`, or both."""

    def __init__(
        self, videos: Mapping[str, Video | VideoSource], root: str | os.PathLike[str] | None
    ) -> None:
        if not videos and root is None:
            raise InputError("Give videos, as a mapping from names to sources, or a root folder.")
        self._videos = {n: v if isinstance(v, Video) else Video(v) for n, v in videos.items()}
        self._root = None if root is None else user_path(root).resolve()
        if self._root and not self._root.is_dir():
            raise InputError(f"The root {str(self._root)!r} is not a folder.")

    def __contains__(self, name: str) -> bool:
        return name in self._videos or self._file(name) is not None

    def names(self) -> Iterator[str]:
        yield from self._videos
        if self._root:
            videos = (f for f in files_under(self._root) if f.suffix.lower() in VIDEO_SUFFIXES)
            names = (file.relative_to(self._root).as_posix() for file in videos)
            yield from filter(self._file, names)

    def with_length(self, name: str) -> str:
        """As in "hall (303 s)". A URL or a bad file has only its name."""
        with suppress(VideoError):
            if not isinstance((video := self.get(name)).source, Url):
                start_s, end_s, _ = video.extent()
                span = f"from {start_s:.0f} to {end_s:.0f}" if start_s else f"{end_s:.0f}"
                return f"{name} ({span} s)"
        return name

    def get(self, name: str, start_s: float | None = None, end_s: float | None = None) -> Video:
        """Return the named video. The range is clipped to the one it was registered with."""
        if name in self._videos:
            return self._videos[name].within(start_s, end_s)
        if file := self._file(name):
            return Video(file, start_s=start_s, end_s=end_s)
        # One message for every cause, so that it reveals nothing about files outside the root.
        raise VideoError(f"There is no video named {name!r}.")

    def _file(self, name: str) -> Path | None:
        if not self._root or Path(name).is_absolute() or ".." in Path(name).parts:
            return None
        try:
            file = (self._root / name).resolve()
            return file if file.is_relative_to(self._root) and file.is_file() else None
        except OSError, ValueError, RuntimeError:  # too long, a null byte, a loop of links
            return None
