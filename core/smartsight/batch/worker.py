"""Answering rows a video at a time, while the next video is read."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from smartsight.ahead import ahead
from smartsight.batch.engines import LazyEngine, seed_for
from smartsight.batch.rows import Row
from smartsight.control import Control
from smartsight.errors import LoadError, cause_of
from smartsight.video import Video

Result = dict[str, Any]
Job = Sequence[Row]  # about one range of one video


@dataclass(frozen=True)
class Answerer:
    lazy: LazyEngine
    reads_ahead = True  # so a runner does well to give it a few jobs at a time

    def __call__(self, jobs: Sequence[Job]) -> Iterator[Result]:
        engine, options, cancel = self.lazy.engine, dict(self.lazy.options), threading.Event()

        @lru_cache(maxsize=1)  # a URL's ranges follow one another, and share one download
        def whole(source: str) -> Video:
            return Video(source).fetched(self.lazy.options, Control(cancel))

        def read(job: Job) -> tuple[Job, Video | str]:
            try:
                video = whole(job[0].video).within(job[0].start_s, job[0].end_s)
                return job, engine.read_ahead(video, cancel=cancel, **options)
            except Exception as error:
                return job, cause_of(error)

        try:
            for job, video in ahead(map(read, jobs), 1):
                for row in job:
                    result = {"error": video} if isinstance(video, str) else self._ask(video, row)
                    yield {"id": row.id, **result}
        finally:
            cancel.set()

    def _ask(self, video: Video, row: Row) -> Result:
        given = self.lazy.options
        # A rejection is a result, not an error.
        options = dict(given) | {
            "seed": seed_for(row.id, given),
            "choices": row.choices or given.choices,
            "on_low_confidence": "flag" if given.on_low_confidence == "flag" else "abstain",
        }
        try:
            answer = self.lazy.engine.ask(video, row.question, **options)
        except LoadError:  # of the second model, which every row would need
            raise
        except Exception as error:
            return {"error": cause_of(error)}
        weights = {"weights": self.lazy.engine.fingerprint}
        return {"text": answer.text, **answer.metadata(), "batch": weights}
