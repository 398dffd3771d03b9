"""A video file as one document per segment."""

import warnings
from collections.abc import Iterator
from typing import Any, Unpack
from uuid import NAMESPACE_URL, uuid5

from llama_index.core.readers.base import BaseReader
from llama_index.core.schema import Document

from smartsight import InputError, Video
from smartsight.base.control import Control
from smartsight.base.files import FilePath
from smartsight.keywords import IndexKeywords
from smartsight.media.catalog import VIDEO_SUFFIXES
from smartsight.media.sidecars import SUBTITLE_SUFFIXES, Sidecars
from smartsight.media.sources import local_path
from smartsight.media.subtitle_files import choose_sidecar
from smartsight.models.auxiliary import IndexModels
from smartsight.options import IndexOptions
from smartsight.timeline.segments import split, with_screen_text
from smartsight_integrations.llama_index.nodes import fields_of


class VideoReader(BaseReader):
    """Reads a video as one document per shot. It takes a library's options.

    Example:
        >>> documents = VideoReader(max_segment_s=10).load_data("clip.mp4")
    """

    def __init__(self, **options: Unpack[IndexKeywords]) -> None:
        self._options = IndexOptions.parse(options)
        self._models = IndexModels(self._options)

    def as_file_extractor(self) -> dict[str, BaseReader]:
        """For `SimpleDirectoryReader`. A subtitle file is read with its video, and not again."""
        skipped: dict[str, BaseReader] = dict.fromkeys(SUBTITLE_SUFFIXES, _Skip())
        return skipped | dict.fromkeys(VIDEO_SUFFIXES, self)

    def lazy_load_data(
        self, file: FilePath, extra_info: dict[str, Any] | None = None, fs: Any = None
    ) -> Iterator[Document]:
        if fs is not None:
            raise InputError("VideoReader reads local files only, and takes no fs.")
        path = local_path(file)
        Video(path).check()
        sidecar, problems = choose_sidecar(path, Sidecars().of(path))
        for unused, cause in problems.items():
            warnings.warn(f"The subtitles {str(unused)!r} are left out: {cause}", stacklevel=2)
        shots = [each for each, _ in split(path, sidecar, self._options, self._models, Control())]
        for segment in with_screen_text(shots, self._options, self._models, Control()):
            name = uuid5(NAMESPACE_URL, f"{path.as_uri()}#t={segment.start_s}")
            yield Document(id_=str(name), **fields_of(segment, extra_info or {}))


class _Skip(BaseReader):
    def lazy_load_data(self, *args: Any, **kwargs: Any) -> Iterator[Document]:
        return iter(())
