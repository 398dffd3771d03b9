"""An HLS playlist as one stream of bytes. Everything that it names is held to the URL rules."""

import hashlib
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any
from urllib.parse import urljoin

import m3u8

from smartsight.errors import VideoError
from smartsight.media.url import Url
from smartsight.media.web import Client

MARK = b"#EXTM3U"
_MOST_PLAYLIST_BYTES = 2**22
_MOST_SEGMENT_BYTES = 2**27
_FROM_THE_END = 2  # segments, where a live stream is joined
_REMEMBERED = 16
_RELOAD_S = 0.5
_ENOUGH_ROWS = 720


class Playlist:
    """It outlives a connection, so that a new one does not play the same segments again."""

    def __init__(self, url: Url, client: Client, stop: threading.Event) -> None:
        self._given = url
        self._client = client
        self._stop = stop
        self._played: deque[bytes] = deque(maxlen=_REMEMBERED)
        self._connections = 0
        self.is_recording = False
        self.segment_s = 0.0

    def open(self, patience_s: float) -> Iterator[bytes]:
        playlist, url = self._load(self._given)
        if playlist.is_variant:
            playlist, url = self._load(_beside(url, _best_variant(playlist).uri))
        # A live stream that has ended may start again, and is no recording.
        self.is_recording = playlist.is_endlist and not self._connections
        self._connections += 1
        self.segment_s = float(playlist.target_duration or 0)
        return self._chunks(playlist, url, patience_s + self.segment_s)

    def _chunks(self, playlist: Any, url: Url, patience_s: float) -> Iterator[bytes]:
        skipped = 0 if self.is_recording else max(len(playlist.segments) - _FROM_THE_END, 0)
        wanted = (playlist.media_sequence or 0) + skipped
        played_before = set(self._played)
        header = None
        fed_s = time.monotonic()
        while not self._stop.is_set():
            first = playlist.media_sequence or 0
            if first + len(playlist.segments) < wanted:
                raise VideoError("its playlist has started again")
            for segment in playlist.segments[max(wanted - first, 0) :]:
                _check(segment)
                data, _ = self._get(_beside(url, segment.uri), _MOST_SEGMENT_BYTES)
                if (digest := hashlib.sha256(data).digest()) in played_before:
                    continue
                self._played.append(digest)
                if segment.init_section and segment.init_section.uri != header:
                    header = segment.init_section.uri
                    yield self._get(_beside(url, header), _MOST_SEGMENT_BYTES)[0]
                yield data
                fed_s = time.monotonic()
            if playlist.is_endlist:
                return
            if time.monotonic() - fed_s > patience_s:
                raise VideoError("its playlist gains no segments")
            wanted = first + len(playlist.segments)
            played_before.clear()
            self._stop.wait(_RELOAD_S)
            playlist, url = self._load(url)

    def _load(self, url: Url) -> tuple[Any, Url]:
        data, url = self._get(url, _MOST_PLAYLIST_BYTES)
        return m3u8.loads(data.decode("utf-8-sig", "replace")), url

    def _get(self, url: Url, most_bytes: int) -> tuple[bytes, Url]:
        with ExitStack() as stack:
            response, url = self._client.get(url, stack, login=self._given)
            data = response.read(most_bytes + 1)
        if len(data) > most_bytes:
            raise VideoError(f"a part of it is past the limit of {most_bytes:,} bytes")
        return data, url


def _beside(playlist: Url, uri: str) -> Url:
    address = urljoin(playlist.text, uri)
    if not address.lower().startswith(("http://", "https://")):
        raise VideoError("its playlist names something that is not an http or https URL")
    return Url.parse(address)


def _best_variant(master: Any) -> Any:
    """The smallest that has all the detail that a model uses, or else the largest."""

    def rows(variant: Any) -> int:
        return int((variant.stream_info.resolution or (0, 0))[1])

    variants = sorted(master.playlists, key=lambda v: (rows(v), v.stream_info.bandwidth or 0))
    if not variants:
        raise VideoError("its playlist names no stream")
    return next((variant for variant in variants if rows(variant) >= _ENOUGH_ROWS), variants[-1])


def _check(segment: Any) -> None:
    if segment.key and segment.key.method != "NONE":
        raise VideoError("its segments are encrypted")
    if segment.byterange:
        raise VideoError("its segments are byte ranges of one file")
