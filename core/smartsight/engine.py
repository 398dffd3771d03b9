"""The engine: options in, `Answer` out. `pipeline/ask.py` does the work."""

import gc
import secrets
from collections import defaultdict
from collections.abc import AsyncGenerator, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import batched
from threading import Event
from typing import Any, Literal, Unpack, overload

import torch

from smartsight.answer import Answer, Candidate, Streamed, Verdict
from smartsight.base.cache import ByteCache, CallCache
from smartsight.base.control import Control
from smartsight.base.files import FilePath
from smartsight.base.threads import side_by_side
from smartsight.base.workers import Workers
from smartsight.calls import Conversation, Engine, one_turn
from smartsight.confidence import gate
from smartsight.confidence.profile import Profile, profile_for
from smartsight.errors import CancelledError, InputError, SmartSightError
from smartsight.keywords import AsyncCallKeywords, CallKeywords, EngineKeywords
from smartsight.live.streams import LiveSource
from smartsight.media import Video, VideoSource
from smartsight.messages import Message, videos_in
from smartsight.models.prompt import encode_text
from smartsight.models.shared import ModelLock, SharedModel, share
from smartsight.moments import Alert, Moments, Summary
from smartsight.options import DEFAULT_MODEL, LoadOptions, Options, Request
from smartsight.pipeline import run
from smartsight.pipeline.ask import ask_for_all
from smartsight.pipeline.call import Call, Task, settings_of
from smartsight.pipeline.find import find
from smartsight.pipeline.keeping import folder_for_alerts, kept
from smartsight.pipeline.memory import releasing_on_error, retry_if_out_of_memory
from smartsight.pipeline.shown import LONGEST_SIDE
from smartsight.pipeline.sizing import count_tokens
from smartsight.pipeline.summarize import summarize
from smartsight.pipeline.watch import OnGap, watch, watched_claims

_WATCH_CACHE_BYTES = 2**27  # enough for a report to reuse its alert's frames


class SmartSight(Engine):
    """A video model that samples several answers and finishes the best. It is thread-safe.

    Args:
        model: A hub id, a folder, or a model that is already loaded. The constructor loads it.
        processor: The processor of a model that is already loaded.
        **options: How the model is held, and the defaults for every call. See `docs/engine.md`.

    Example:
        >>> with SmartSight(min_confidence=0.7) as engine:
        ...     print(engine.ask("clip.mp4", "What color is the ball?").text)
    """

    def __init__(
        self,
        model: FilePath | torch.nn.Module | SharedModel = DEFAULT_MODEL,
        *,
        processor: Any = None,
        **options: Unpack[EngineKeywords],
    ) -> None:
        given = dict(options)
        self.load_options = LoadOptions.take(given)
        self.options = Options.parse(given)
        shared = share(model, processor, self.load_options)
        self.fingerprint = shared.model.fingerprint
        self.profile: Profile = profile_for(self.fingerprint, self.options.calibration)
        self.settings = settings_of(shared, self.options)
        self.cache = shared.cache(self.load_options.cache_bytes)
        self.model_name: str = shared.model.network.name_or_path
        self.context_tokens = shared.model.context_tokens
        self.device = shared.backend.device
        self.dtype = shared.backend.dtype
        self._shared: SharedModel | None = shared
        self._source = model, processor
        self._workers = Workers()

    def chat(self, messages: Conversation, **options: Unpack[CallKeywords]) -> Answer:
        """Answer the last turn of a conversation.

        Args:
            messages: The turns, whose parts may be text, videos, images and tool results.
            **options: As for `ask`.

        Returns:
            The answer. It has no confidence if the conversation has no video.

        Example:
            >>> engine.chat([Message("user", [Video("clip.mp4"), "What happens?"])])
        """
        return self._answer(messages, options)

    def verify(
        self, video: Video | VideoSource, claim: str, **options: Unpack[CallKeywords]
    ) -> Verdict:
        """Find the probability that a statement about a video holds.

        Args:
            video: As for `ask`.
            claim: The statement. One of several sentences is as likely as its weakest.
            **options: As for `ask`. A gate sets `.answer.accepted`, and never raises.

        Returns:
            A float, whose `.answer` and `.metadata()` have the rest.

        Example:
            >>> if engine.verify("hall.mp4", "A person falls.") > 0.8: ...
        """
        return Verdict(self._answer(one_turn(video, claim), options, "claim"))

    def chance_of_yes(
        self, video: Video | VideoSource, question: str, **options: Unpack[CallKeywords]
    ) -> float:
        """Like `verify`, for a yes/no question: the probability that the true answer is yes."""
        return float(Verdict(self._answer(one_turn(video, question), options, "yes")))

    def find(
        self, video: Video | VideoSource, claim: str, **options: Unpack[CallKeywords]
    ) -> Moments:
        """Find every range of a video in which a claim holds.

        Args:
            video: As for `ask`. All of it is examined, whatever `max_windows` is.
            claim: One statement, about what is seen or what is said.
            **options: As for `ask`. `min_confidence` leaves out the less sure ranges.

        Returns:
            A list of the ranges that are more likely than not, in time order.

        Example:
            >>> for moment in engine.find("hall.mp4", "A person falls."):
            ...     print(moment.start_s, moment.end_s, moment.confidence)
        """
        with releasing_on_error(self._call(one_turn(video, claim), options, "claim")) as call:
            [moments] = retry_if_out_of_memory(find, call)
        return moments

    def summarize(self, video: Video | VideoSource, **options: Unpack[CallKeywords]) -> Summary:
        """Divide a video into chapters, and write a sentence about each and about the whole.

        Args:
            video: As for `ask`.
            **options: As for `ask`. A gate withholds a rejected text, and never raises.

        Returns:
            The summary and its chapters, each with the confidence that its own range gives it.

        Example:
            >>> for chapter in engine.summarize("meeting.mp4").chapters:
            ...     print(chapter.start_s, chapter.text)
        """
        with releasing_on_error(self._call(one_turn(video, ""), options)) as call:
            [summary] = retry_if_out_of_memory(summarize, call)
        return summary

    def watch(
        self,
        source: LiveSource,
        claims: str | Sequence[str],
        *,
        on_gap: OnGap | None = None,
        save: FilePath | None = None,
        **options: Unpack[CallKeywords],
    ) -> Generator[Alert]:
        """Yield one alert for each event in a live stream, as soon as it is sure.

        Args:
            source: An RTSP, HLS or HTTP address, a camera's number, "-" for standard input, or
                anything that `ask` takes. A stream that is lost is connected again.
            claims: Statements about what is seen, each a sentence.
            on_gap: Told when an event could be missed, and when that is over. By default that
                is logged as a warning.
            save: A folder for each alert's clip and report.
            **options: As for `ask`. `min_confidence` raises the threshold.

        Example:
            >>> for alert in engine.watch("rtsp://camera.example/hall", ["A person falls."]):
            ...     print(alert.clock, alert.claim, alert.confidence)
        """
        # No window comes again, so none should push other videos out of the engine's cache.
        cache = CallCache(ByteCache(_WATCH_CACHE_BYTES))
        call = self._call([Message("user", [""])], options, "claim", cache=cache)
        watched = watched_claims(call, claims)
        folder = None if save is None else folder_for_alerts(save)

        def alerts() -> Generator[Alert]:
            with closing(watch(call, source, watched, on_gap)) as found:
                for alert, window in found:
                    yield kept(call, alert, window, folder) if folder else alert

        return alerts()

    def awatch(
        self,
        source: LiveSource,
        claims: str | Sequence[str],
        *,
        on_gap: OnGap | None = None,
        save: FilePath | None = None,
        **options: Unpack[AsyncCallKeywords],
    ) -> AsyncGenerator[Alert]:
        """`watch` as an async generator. `on_gap` is called in another thread."""

        def alerts(cancel: Event) -> Generator[Alert]:
            yield from self.watch(
                source, claims, on_gap=on_gap, save=save, cancel=cancel, **options
            )

        return Workers().iterate(alerts)  # it would keep one of the engine's threads for good

    def stream(
        self, messages: Conversation, **options: Unpack[CallKeywords]
    ) -> Generator[Streamed]:
        """Like `chat`, but yield the text as it is written.

        Yields:
            Any `Reasoning` pieces, pieces of text, and last the `Answer`. Text starts once a winner
            is chosen, or with a gate set, once the gate has decided.

        Example:
            >>> *pieces, answer = engine.stream(messages)
        """
        with releasing_on_error(self._call(messages, options, streams=True)) as call:
            yield from run.streamed(call)

    @overload
    def chat_many(
        self,
        conversations: Sequence[Conversation],
        *,
        return_exceptions: Literal[False] = False,
        **options: Unpack[CallKeywords],
    ) -> list[Answer]: ...

    @overload
    def chat_many(
        self,
        conversations: Sequence[Conversation],
        *,
        return_exceptions: bool,
        **options: Unpack[CallKeywords],
    ) -> Sequence[Answer | SmartSightError]: ...

    def chat_many(
        self,
        conversations: Sequence[Conversation],
        *,
        return_exceptions: bool = False,
        **options: Unpack[CallKeywords],
    ) -> Sequence[Answer | SmartSightError]:
        """Answer several conversations. Those about the same videos share the work on them.

        Args:
            conversations: Each is what `chat` takes.
            return_exceptions: Put the error of one that fails or is rejected in its place.
            **options: As for `ask`.

        Returns:
            The answers, in the order of the conversations.

        Example:
            >>> engine.chat_many([[Message("user", [video, text])] for text in ("Who?", "Where?")])
        """
        _, control = self._request(options)  # a bad option is no conversation's error

        def answer(job: tuple[int, CallCache], cancel: Event) -> Answer | SmartSightError:
            index, cache = job
            try:
                return self._answer(
                    conversations[index], {**options, "cancel": cancel}, cache=cache
                )
            except SmartSightError as error:
                if not return_exceptions or isinstance(error, CancelledError):
                    raise
                return error.with_traceback(None)  # which would keep the caches alive

        results: dict[int, Answer | SmartSightError] = {}
        caches: list[CallCache] = []
        for wave in _waves(conversations, self.calls_at_once(control.timeout_s)):
            caches = CallCache.related(self.cache, len(wave), caches)
            jobs = list(zip(wave, caches, strict=True))
            results |= zip(wave, side_by_side(answer, jobs, len(wave), control.cancel), strict=True)
        return [results[index] for index in range(len(results))]

    def candidates(
        self, messages: Conversation, count: int, **options: Unpack[CallKeywords]
    ) -> tuple[Candidate, ...]:
        """The greedy answer and `count - 1` samples, all whole, with none chosen or judged."""
        if count < 2:
            raise InputError(f"count must be 2 or more, not {count}.")
        whole = {"num_candidates": count, "selection": "auto", "early_stop": False, "choices": ()}
        with releasing_on_error(self._call(messages, {**options, **whole})) as call:
            [candidates] = retry_if_out_of_memory(ask_for_all, call)
        return candidates

    def count_tokens(self, messages: Conversation, **options: Unpack[CallKeywords]) -> int:
        """The length of the prompt, with its videos, tools and schema, and no lines of speech."""
        with releasing_on_error(self._call(messages, options)) as call:
            return count_tokens(call)

    def read_ahead(self, video: Video, **options: Unpack[CallKeywords]) -> Video:
        """The video with its frames read, which another thread can do while the model works."""
        request, control = self._request(options)
        count = self._model().model.frame_count(request.num_frames)
        return video.fetched(request, control).with_sample(count, control, LONGEST_SIDE)

    def calls_at_once(self, timeout_s: float | None) -> int:
        """How many of a list of questions to ask together. A question's time limit is its own, and
        must not be spent on its neighbours."""
        return 1 if timeout_s else self._model().decoder.turns.most_calls

    def tokenize(self, text: str) -> list[int]:
        """The ids of a text's tokens. A control token in it is read as plain text."""
        with ModelLock(self._model(), Control()):
            return encode_text(self._model().model, text)

    async def achat_many(
        self,
        conversations: Sequence[Conversation],
        *,
        return_exceptions: bool = False,
        **options: Unpack[AsyncCallKeywords],
    ) -> Any:
        """`chat_many` as a coroutine."""
        return await self._workers.call(
            lambda cancel: self.chat_many(
                conversations, return_exceptions=return_exceptions, cancel=cancel, **options
            )
        )

    def close(self) -> None:
        """Free the model, its caches and its threads, unless another engine shares them.

        A call that is running finishes first, and a later one is an `InputError`.
        """
        if self._shared is None:
            return
        backend = self._shared.backend
        self._shared = None
        self._source = self.model_name, None
        self._workers = Workers()
        self.cache = ByteCache(0)
        gc.collect()
        backend.release_memory()

    def __repr__(self) -> str:
        return f"SmartSight({self.model_name!r}, device='{self.device}', dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy loads the model again, or shares it within one process."""
        model, processor = self._source
        options = self.load_options.model_dump() | self.options.model_dump(exclude_unset=True)
        return partial(SmartSight, model, processor=processor, **options), ()

    def _model(self) -> SharedModel:
        if self._shared is None:
            raise InputError("The engine has been closed.")
        return self._shared

    def _request(self, options: Mapping[str, Any]) -> tuple[Request, Control]:
        given = dict(options)
        cancel = given.pop("cancel", None)
        on_progress = given.pop("on_progress", None)
        if fixed := sorted(given.keys() & LoadOptions.model_fields):
            raise InputError(f"Bad option {fixed[0]}: it is set once, when the engine is created.")
        request = Request.parse(self.options.model_dump() | given)
        return request, Control(cancel, on_progress, request.timeout_s)

    def _answer(
        self,
        messages: Conversation,
        options: Mapping[str, Any],
        task: Task = "answer",
        cache: CallCache | None = None,
    ) -> Answer:
        with releasing_on_error(self._call(messages, options, task, cache=cache)) as call:
            return run.whole(call)

    def _call(
        self,
        messages: Conversation,
        options: Mapping[str, Any],
        task: Task = "answer",
        streams: bool = False,
        cache: CallCache | None = None,
    ) -> Call:
        request, control = self._request(options)
        videos_in(messages)  # raises if this is no conversation
        return Call(
            self._model(),
            cache or CallCache(self.cache),
            messages,
            request,
            profile_for(self.fingerprint, request.calibration),
            control,
            seed=secrets.randbits(31) if request.seed is None else request.seed,
            task=task,
            streams=streams and not gate.applies(messages, request),
        )


def _waves(conversations: Sequence[Conversation], size: int) -> Iterator[Sequence[int]]:
    """Those that run together. A video's first question goes ahead, to read it for the rest."""
    groups = _grouped_by_video(conversations)
    yield from batched((group[0] for group in groups if len(group) == 1), size, strict=False)
    for first, *rest in groups:
        if rest:
            yield [first]
            yield from batched(rest, size, strict=False)


def _grouped_by_video(conversations: Sequence[Conversation]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, messages in enumerate(conversations):
        try:
            videos = videos_in(messages)
        except InputError:  # it is reported when its turn comes
            videos = []
        key = tuple(
            (video.source if isinstance(video.source, Hashable) else id(video.source), video.timing)
            for video in videos
        )
        groups[key].append(index)
    return list(groups.values())
