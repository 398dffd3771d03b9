"""The library on disk: one SQLite file. A video is added or dropped whole, or not at all."""

import os
import sqlite3
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import astuple, dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smartsight.base.files import user_path
from smartsight.errors import StoreError
from smartsight.timeline.segments import Segment
from smartsight.timeline.terms import VERSION as TERMS_VERSION
from smartsight.timeline.terms import terms
from smartsight.timeline.vectors import Vectors

FORMAT = 1
FILE_NAME = "library.sqlite"
_COMMON = 5000  # a term that more segments have is too slow to rank by
_TABLES = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE videos (number INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB UNIQUE NOT NULL,
        digest TEXT, stamp TEXT, size INTEGER, disk TEXT, subtitles TEXT, max_segment_s REAL,
        speech_model TEXT, key TEXT UNIQUE NOT NULL)""",
    """CREATE TABLE segments (number INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT UNIQUE NOT NULL,
        video TEXT NOT NULL, start_s REAL, end_s REAL, text TEXT, vector BLOB)""",
    "CREATE INDEX segments_by_video ON segments (video)",
    "CREATE VIRTUAL TABLE said USING fts5 (terms, tokenize = ascii)",
    "CREATE VIRTUAL TABLE said_terms USING fts5vocab (said, row)",
    "CREATE TABLE dropped (key TEXT PRIMARY KEY)",  # videos that a mirror may still hold
)
# A store gains these with the first video that is added to it. Until then they read as empty.
_TEXT_TABLES = (
    "video_texts (video TEXT PRIMARY KEY, language TEXT, screen_text INTEGER, text_model TEXT)",
    "segment_texts (segment INTEGER PRIMARY KEY, screen TEXT, lines INTEGER, meanings BLOB)",
)
_HAS_TEXT_TABLES = "SELECT 1 FROM sqlite_master WHERE name = 'segment_texts'"
_INSERT_TERMS = "INSERT INTO said (rowid, terms) VALUES (?, ?)"
_SELECT_SEGMENTS = """SELECT id, path, start_s, end_s, text, digest, stamp, coalesce(screen, ''),
    vector, lines, meanings FROM segments JOIN videos ON video = key
    LEFT JOIN segment_texts ON segment = segments.number"""


@dataclass(frozen=True)
class Entry:
    """A video, and what its segments were made from."""

    path: str
    digest: str
    stamp: str
    size: int
    disk: str  # a name for the file system that it was on; see `disks.py`
    subtitles: str  # the digest of the file beside it, if any
    max_segment_s: float
    speech_model: str  # if speech was asked for
    key: str = field(default_factory=lambda: str(uuid.uuid4()))
    language: str = ""
    screen_text: bool = False
    text_model: str = ""  # none if its text is searched by word only

    def settings(self) -> dict[str, Any]:
        """The `IndexOptions` that it was made with, as far as they were chosen."""
        settings: dict[str, Any] = {"max_segment_s": self.max_segment_s}
        if self.speech_model:
            settings |= {"speech": True, "speech_model": self.speech_model}
        if self.text_model:  # before there was one, speech was off unless it was asked for
            settings |= {
                "speech": bool(self.speech_model),
                "language": self.language or None,
                "screen_text": bool(self.screen_text),
            }
        return settings


@dataclass(frozen=True)
class Stored:
    id: str
    segment: Segment
    vector: Vectors
    meanings: Vectors | None = None  # of its lines of speech and screen text


class Store:
    """Each operation has its own connection, so threads and processes can share a store."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.path = user_path(folder).absolute() / FILE_NAME
        if not self._select("SELECT 1 FROM sqlite_master"):
            self._create()
        if (found := self.fact("format")) != str(FORMAT):
            raise StoreError(
                f"The store {str(self.path.parent)!r} has format {found}, and this release reads "
                f"{FORMAT}. Upgrade smartsight-integrations, or index into a new folder."
            )
        if self.fact("terms") != TERMS_VERSION:
            # A store that cannot be written keeps its old terms, and finds what it found before.
            with suppress(StoreError):
                self._index_text_again()

    def fact(self, name: str) -> str | None:
        rows = self._select("SELECT value FROM facts WHERE name = ?", name)
        return rows[0][0] if rows else None

    def set_facts(self, **facts: str) -> None:
        with self._connected("IMMEDIATE") as database:
            database.executemany("REPLACE INTO facts VALUES (?, ?)", facts.items())

    def entries(self) -> list[Entry]:
        rows = self._select(
            """SELECT videos.*, coalesce(language, ''), coalesce(screen_text, 0),
            coalesce(text_model, '') FROM videos LEFT JOIN video_texts ON video = key
            ORDER BY number"""
        )
        return [Entry(os.fsdecode(path), *rest) for _, path, *rest in rows]

    def keys_after(self, number: int) -> list[tuple[int, str]]:
        """The videos' numbers and keys, in the order in which they were added."""
        query = "SELECT number, key FROM videos WHERE number > ? ORDER BY number"
        return self._select(query, number)

    def put(
        self,
        entry: Entry,
        segments: Sequence[Segment],
        vectors: Vectors,
        meanings: Sequence[Vectors | None] = (),
        moved_from: str = "",
    ) -> None:
        """Store a video, replacing whatever was at its path or at `moved_from`."""
        with self._connected("IMMEDIATE", adds_text=True) as database:
            for path in filter(None, (entry.path, moved_from)):
                self._drop(database, path)
            *fields, language, screen_text, text_model = astuple(entry)
            fields[0] = os.fsencode(entry.path)
            database.execute("INSERT INTO videos VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)", fields)
            texts = entry.key, language, screen_text, text_model
            database.execute("INSERT INTO video_texts VALUES (?, ?, ?, ?)", texts)
            for segment, vector, lines in zip_longest(segments, vectors, meanings):
                row: list[object] = [
                    str(uuid.uuid4()),
                    entry.key,
                    segment.start_s,
                    segment.end_s,
                    segment.text,
                ]
                number = database.execute(
                    "INSERT INTO segments VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                    [*row, vector.astype("<f4").tobytes()],
                ).lastrowid
                if segment.all_text:
                    database.execute(_INSERT_TERMS, [number, " ".join(terms(segment.all_text))])
                if lines is not None:
                    row = [number, segment.screen, len(lines), lines.astype("<f2").tobytes()]
                    database.execute("INSERT INTO segment_texts VALUES (?, ?, ?, ?)", row)

    def drop(self, path: str) -> None:
        with self._connected("IMMEDIATE") as database:
            self._drop(database, path)

    def restamp(self, now: Entry) -> None:
        with self._connected("IMMEDIATE") as database:
            fields = now.stamp, now.disk, os.fsencode(now.path)
            database.execute("UPDATE videos SET stamp = ?, disk = ? WHERE path = ?", fields)

    def segments_of(self, key: str) -> list[Stored]:
        rows = self._select(f"{_SELECT_SEGMENTS} WHERE key = ? ORDER BY segments.number", key)
        return [_stored(row) for row in rows]

    def segments(self, ids: Collection[str]) -> list[Stored]:
        """Return the segments with these ids, skipping ids that the store does not have."""
        with self._connected() as database:
            query = f"{_SELECT_SEGMENTS} WHERE id = ?"
            return [_stored(row) for id_ in ids for row in database.execute(query, [id_])]

    def ids_where(self, where: Callable[[Segment], bool]) -> list[str]:
        query = """SELECT id, path, start_s, end_s, text, digest
            FROM segments JOIN videos ON video = key"""
        with self._connected() as database:
            rows = database.execute(query)
            return [id_ for id_, path, *rest in rows if where(Segment(os.fsdecode(path), *rest))]

    def version(self) -> tuple[int, int]:
        """Return the count of videos and the last one's number, which any add or drop changes."""
        [(count, last)] = self._select("SELECT count(*), max(number) FROM videos")
        return count, last or 0

    def all_vectors(self) -> tuple[NDArray[np.bytes_], Vectors]:
        """Return the ids and the vectors of all segments."""
        with self._connected() as database:
            [count] = database.execute("SELECT count(*) FROM segments").fetchone()
            ids = np.empty(count, "S36")
            vectors = np.empty((0, 0), np.float32)
            for at, (id_, blob) in enumerate(database.execute("SELECT id, vector FROM segments")):
                if at == 0:
                    vectors = np.empty((count, len(blob) // 4), np.float32)
                ids[at] = id_
                vectors[at] = np.frombuffer(blob, "<f4")
        return ids, vectors

    def all_meanings(self, text_model: str) -> tuple[NDArray[np.bytes_], NDArray[np.float16]]:
        """Return the meaning of every line that this model read, and the id of its segment."""
        rows = self._select(
            """SELECT id, lines, meanings FROM segment_texts JOIN segments ON segment = number
            JOIN video_texts USING (video) WHERE text_model = ? AND lines > 0""",
            text_model,
        )
        ids = np.array([id_ for id_, lines, _ in rows for _ in range(lines)], "S36")
        values = np.frombuffer(bytearray().join(blob for *_, blob in rows), "<f2")
        return ids, values.reshape(len(ids), -1 if rows else 0)

    def term_counts(self, wanted: Collection[str]) -> tuple[dict[str, int], int]:
        """How many segments have each term, and how many have any text."""
        query = "SELECT coalesce(sum(doc), 0) FROM said_terms WHERE term = ?"
        with self._connected() as database:
            counts = {term: database.execute(query, [term]).fetchone()[0] for term in wanted}
            return counts, database.execute("SELECT count(*) FROM said_docsize").fetchone()[0]

    def saying(self, counts: Mapping[str, int], count: int) -> list[str]:
        """Return the ids of the best matches for the terms in `counts`, from `term_counts`."""
        quoted = {'"' + term.replace('"', '""') + '"': n for term, n in counts.items() if n}
        if not quoted:
            return []
        # Rank by rare terms only: ranking costs time per match, and a common term tells little.
        rare = [term for term, segments in quoted.items() if segments <= _COMMON]
        match = " OR ".join(rare) if rare else " AND ".join(quoted)
        order = "rank" if rare else "rowid"
        query = f"""SELECT id FROM segments WHERE number IN
            (SELECT rowid FROM said WHERE said MATCH ? ORDER BY {order} LIMIT ?)"""
        return [id_ for [id_] in self._select(query, match, count)]

    def dropped(self) -> list[str]:
        return [key for [key] in self._select("SELECT key FROM dropped")]

    def forget_dropped(self, key: str) -> None:
        with self._connected("IMMEDIATE") as database:
            database.execute("DELETE FROM dropped WHERE key = ?", [key])

    def _create(self) -> None:
        with self._connected("IMMEDIATE") as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for table in _TABLES:
                    database.execute(table)
                facts = {"format": FORMAT, "terms": TERMS_VERSION, "mirrored": "no"}
                database.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())

    def _index_text_again(self) -> None:
        with self._connected("IMMEDIATE") as database:
            texts = database.execute(
                """SELECT number, text || ' ' || coalesce(screen, '') AS words FROM segments
                LEFT JOIN segment_texts ON segment = number WHERE words != ' '"""
            )
            rows = [(number, " ".join(terms(text))) for number, text in texts]
            database.execute("DELETE FROM said")
            database.executemany(_INSERT_TERMS, rows)
            database.execute("REPLACE INTO facts VALUES ('terms', ?)", [TERMS_VERSION])

    @staticmethod
    def _drop(database: sqlite3.Connection, path: str) -> None:
        found = database.execute("SELECT key FROM videos WHERE path = ?", [os.fsencode(path)])
        for key in found.fetchall():
            numbers = "SELECT number FROM segments WHERE video = ?"
            database.execute(f"DELETE FROM said WHERE rowid IN ({numbers})", key)
            database.execute(f"DELETE FROM segment_texts WHERE segment IN ({numbers})", key)
            database.execute("DELETE FROM video_texts WHERE video = ?", key)
            database.execute("DELETE FROM segments WHERE video = ?", key)
            database.execute("DELETE FROM videos WHERE key = ?", key)
            unmirrored = "SELECT 1 FROM facts WHERE name = 'mirrored' AND value = 'no'"
            database.execute(f"INSERT INTO dropped SELECT ? WHERE NOT EXISTS ({unmirrored})", key)

    def _select(self, query: str, *values: object) -> list[Any]:
        with self._connected() as database:
            return database.execute(query, values).fetchall()

    @contextmanager
    def _connected(
        self, lock: str = "DEFERRED", adds_text: bool = False
    ) -> Iterator[sqlite3.Connection]:
        """Open a connection for one transaction."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as database:
                database.execute(f"BEGIN {lock}")
                if not database.execute(_HAS_TEXT_TABLES).fetchone():
                    for table in _TEXT_TABLES:
                        database.execute(f"CREATE {'' if adds_text else 'TEMP'} TABLE {table}")
                yield database
                database.execute("COMMIT")
        except (sqlite3.DatabaseError, OSError) as error:
            cause = getattr(error, "strerror", None) or error
            raise StoreError(f"Cannot use the store {str(self.path)!r}: {cause}.") from error


def _stored(row: Sequence[Any]) -> Stored:
    id_, path, *fields, vector, lines, blob = row
    meanings = np.frombuffer(blob, "<f2").reshape(lines, -1).astype(np.float32) if lines else None
    return Stored(id_, Segment(os.fsdecode(path), *fields), np.frombuffer(vector, "<f4"), meanings)
