"""Which subtitle file goes with a video, by their names."""

import os
import re
import unicodedata
from collections import defaultdict
from pathlib import Path

from smartsight.media.catalog import VIDEO_SUFFIXES

SUBTITLE_SUFFIXES = ".srt", ".vtt", ".ass", ".ssa", ".sbv"

# What may follow the video's name: words after dots, as in "clip.English.sdh", or else a language,
# as in "clip_en" and "clip (English)". With a digit it is more likely another video, "clip.part2".
_WORDS = re.compile(r"\.(?:[^\W\d_]|[-_. ()\[\]]|(?<=-)\d{3})+")
_LANGUAGE = re.compile(r"[-_ ]+[(\[]?(?:[a-z]{2}|eng|english)(?:[-_. ][-_. a-z]+)?[)\]]?")
_ENGLISH = {"en", "eng", "english"}


class Sidecars:
    """Finds the subtitle files beside videos, listing each folder once."""

    def __init__(self) -> None:
        self._folders: dict[Path, dict[str, list[tuple[int, str]]]] = {}

    def of(self, video: Path) -> list[Path]:
        """Best first: one with no language, English, other languages, and last forced ones."""
        if video.parent not in self._folders:
            self._folders[video.parent] = _by_video([file.name for file in video.parent.iterdir()])
        return _best_first(video, self._folders[video.parent])


def sidecars_of(video: Path) -> list[Path]:
    """As `Sidecars.of`, and quicker for one video in a large folder."""
    stem = _folded(video.stem)
    names = [name for name in os.listdir(video.parent) if _folded(name).startswith(stem)]  # noqa: PTH208
    return _best_first(video, _by_video(names))


def is_forced(sidecar: Path) -> bool:
    return "forced" in _tags(_folded(sidecar.stem))[1:][-2:]


def _best_first(video: Path, named: dict[str, list[tuple[int, str]]]) -> list[Path]:
    found = {*named[_folded(video.name)], *named[_folded(video.stem)]}
    return [video.with_name(name) for _, name in sorted(found)]


def _by_video(names: list[str]) -> dict[str, list[tuple[int, str]]]:
    """Each subtitle file's rank and name, under the longest name of a video that it begins with."""
    paths = [Path(_folded(name)) for name in names]
    videos = {n for path in paths if path.suffix in VIDEO_SUFFIXES for n in (path.stem, path.name)}
    found: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name, path in zip(names, paths, strict=True):
        if path.suffix not in SUBTITLE_SUFFIXES:
            continue
        for end in range(len(path.stem), 0, -1):
            video, rest = path.stem[:end], path.stem[end:]
            if not rest or _WORDS.fullmatch(rest) or _LANGUAGE.fullmatch(rest):
                found[video].append((_rank(rest), name))
                if video in videos:
                    break
    return found


def _rank(ending: str) -> int:
    tags = set(_tags(ending))
    if "forced" in tags:
        return 3
    if not tags:
        return 0
    return 1 if tags & _ENGLISH else 2


def _tags(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name)


def _folded(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).lower()
