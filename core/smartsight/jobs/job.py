"""The resumable job behind both `batch` and `eval`: many questions, a video at a time."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple, Protocol

from smartsight.base.control import Control
from smartsight.base.runner import OnCount, Runner
from smartsight.base.threads import ahead, side_by_side
from smartsight.errors import LoadError, VideoError, cause_of
from smartsight.jobs.engines import LazyEngine
from smartsight.media import Video
from smartsight.media.identity import ends_digest
from smartsight.media.sources import fetch, local_path

_GROUP_ROWS = 32  # more questions on one video are shared among workers


class Question(Protocol):
    @property
    def video(self) -> str: ...
    @property
    def start_s(self) -> float | None: ...
    @property
    def end_s(self) -> float | None: ...


class Version(NamedTuple):
    """The digests of the row and the video that a saved result came from."""

    row: str  # the digest of the row as it was written
    video: str  # empty for a URL or a missing file, which cannot be checked

    def still_holds(self, now: Version) -> bool:
        is_same_video = not self.video or not now.video or self.video == now.video
        return self.row == now.row and is_same_video


@dataclass(frozen=True)
class Job[Q: Question, R]:
    """`ask` answers one question. A row that fails gives its error's text, and the job goes on."""

    lazy: LazyEngine
    ask: Callable[[LazyEngine, Video, Q, threading.Event], R]
    shares_passes: bool = False  # which is faster, and rounds by whichever rows run together
    reads_ahead = True  # tells a runner to pass several groups at a time

    def video_digests(self, questions: Iterable[Q]) -> dict[str, str]:
        return {source: self._digest(source) for source in {q.video for q in questions}}

    def run(
        self, waiting: Sequence[Q], total: int, runner: Runner, on_progress: OnCount
    ) -> Iterator[tuple[Q, R | str]]:
        """Yield each result as it comes. It counts as done once the caller has saved it."""
        done = total - len(waiting)
        on_progress(done, total)
        if not waiting:  # no model has to load
            return
        for outcome in runner(self, _grouped(waiting)):
            yield outcome
            done += 1
            on_progress(done, total)

    def __call__(self, groups: Sequence[Sequence[Q]]) -> Iterator[tuple[Q, R | str]]:
        """Answer each group while the next video is read. This may run in another process."""
        engine = self.lazy.engine
        cancel = threading.Event()
        count = engine.calls_at_once(self.lazy.options.timeout_s) if self.shares_passes else 1

        @lru_cache(maxsize=1)  # a URL's ranges follow one another, and share one download
        def whole(source: str) -> Video:
            return Video(source).fetched(self.lazy.options, Control(cancel))

        def read(group: Sequence[Q]) -> tuple[Sequence[Q], Video | str]:
            try:
                video = whole(group[0].video).within(group[0].start_s, group[0].end_s)
                return group, engine.read_ahead(video, cancel=cancel, **dict(self.lazy.options))
            except Exception as error:
                return group, cause_of(error)

        try:
            for group, video in ahead(map(read, groups), 1):
                asking = side_by_side(partial(self._ask, video), group, count)
                with closing(asking) as outcomes:
                    yield from zip(group, outcomes, strict=True)
        finally:
            cancel.set()

    def _ask(self, video: Video | str, question: Q, cancel: threading.Event) -> R | str:
        try:
            return video if isinstance(video, str) else self.ask(self.lazy, video, question, cancel)
        except LoadError:  # an auxiliary model is missing, so every row would fail
            raise
        except Exception as error:
            return cause_of(error)

    def _digest(self, source: str) -> str:
        try:
            path = local_path(source)
            fetch(path, self.lazy.options, Control())  # raises for a file that may not be read
            return ends_digest(path)
        except VideoError, OSError:
            return ""


def _grouped[Q: Question](questions: Iterable[Q]) -> list[Sequence[Q]]:
    """A group is about one range of one video, which is then encoded once."""
    videos: dict[str, dict[object, list[Q]]] = defaultdict(lambda: defaultdict(list))
    for question in questions:
        videos[question.video][question.start_s, question.end_s].append(question)
    return [
        group[start : start + _GROUP_ROWS]
        for ranges in videos.values()
        for group in ranges.values()
        for start in range(0, len(group), _GROUP_ROWS)
    ]
