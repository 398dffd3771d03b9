"""The one door: options in, `Answer` out."""

import os
import threading
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Generator, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, overload

import torch

from smartsight import aio
from smartsight.answer import Answer, Candidate, Streamed, Verdict
from smartsight.answering.call import Call, pieces
from smartsight.cache import CallCache
from smartsight.confidence import gate
from smartsight.confidence.assessor import settings_of
from smartsight.confidence.profile import Profile, Settings, profile_for
from smartsight.control import Control, Progress
from smartsight.decoding.runtime import runtime_for
from smartsight.decoding.vision import LONGEST_SIDE
from smartsight.errors import CancelledError, InputError, SmartSightError
from smartsight.messages import Message, videos_in
from smartsight.models.prompt import encode_text
from smartsight.options import DEFAULT_MODEL, LoadOptions, Options
from smartsight.request import Request
from smartsight.video import Video, VideoSource

Conversation = Sequence[Message]
OnProgress = Callable[[Progress], object] | None


class SmartSight:
    """A video model that samples several answers and finishes the best.

    `model` is a hub id, a folder, or a loaded model given with its `processor`. `options` are the
    fields of `LoadOptions` and `Options`; each call can override the latter. Calls also take
    `on_progress`, and the blocking ones a `cancel` event. Thread-safe.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | torch.nn.Module = DEFAULT_MODEL,
        *,
        processor: Any = None,
        **options: Any,
    ) -> None:
        self.load_options = LoadOptions.take(options)
        self.options = Options.parse(options)
        self._runtime = runtime_for(model, processor, self.load_options)
        self.fingerprint = self._runtime.model.fingerprint
        self.profile: Profile = profile_for(self.fingerprint, self.options.calibration)
        self.settings: Settings = settings_of(self._runtime, self.options)
        self._recipe = partial(
            SmartSight, model, processor=processor, **self.load_options.model_dump()
        )
        self.cache = self._runtime.cache(self.load_options.cache_bytes)
        self.model_name: str = self._runtime.model.network.name_or_path
        self.context_tokens = self._runtime.model.context_tokens
        self.device, self.dtype = self._runtime.device, self._runtime.dtype

    def __repr__(self) -> str:
        return f"SmartSight({self.model_name!r}, device='{self.device}', dtype={self.dtype})"

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy loads the model again, or shares it within one process."""
        return partial(self._recipe, **self.options.model_dump(exclude_unset=True)), ()

    def ask(self, video: Video | VideoSource, question: str, **options: Any) -> Answer:
        return self.chat(_one_turn(video, question), **options)

    def chat(self, messages: Conversation, **options: Any) -> Answer:
        settings, control = self._settings(**options)
        answer = Call(self._runtime, CallCache(self.cache), messages, settings, control).answer()
        return gate.enforce(answer, settings)

    def verify(self, video: Video | VideoSource, claim: str, **options: Any) -> Verdict:
        """The probability that a statement holds. A gate sets `accepted`, and never raises."""
        settings, control = self._settings(**options)
        call = Call(
            self._runtime, CallCache(self.cache), _one_turn(video, claim), settings, control
        )
        return Verdict(call.verify(claim))

    def chance_of_yes(self, video: Video | VideoSource, question: str, **options: Any) -> float:
        """The probability that the true answer to a yes/no question is yes."""
        settings, control = self._settings(**options)
        messages = _one_turn(video, question)
        return Call(
            self._runtime, CallCache(self.cache), messages, settings, control
        ).chance_of_yes()

    def candidates(
        self, messages: Conversation, count: int, **options: Any
    ) -> tuple[Candidate, ...]:
        """The greedy answer and `count - 1` samples, all whole, with none chosen or judged."""
        if count < 2:
            raise InputError(f"count must be 2 or more, not {count}.")
        whole: dict[str, Any] = {"num_candidates": count, "selection": "auto", "early_stop": False}
        settings, control = self._settings(**options | whole)
        return Call(self._runtime, CallCache(self.cache), messages, settings, control).candidates()

    def stream(self, messages: Conversation, **options: Any) -> Generator[Streamed, None, None]:
        """Pieces of text once a winner is chosen, then the `Answer`.

        With a gate set, nothing comes until the gate has decided.
        """
        settings, control = self._settings(**options)
        if gate.applies(messages, settings) or settings.choices:
            answer = self.chat(messages, **options)
            yield from pieces((answer.reasoning, answer.text))
            yield answer
        else:
            cache = CallCache(self.cache)
            yield from Call(self._runtime, cache, messages, settings, control).stream()

    @overload
    def chat_many(
        self,
        conversations: Sequence[Conversation],
        *,
        return_exceptions: Literal[False] = False,
        **options: Any,
    ) -> list[Answer]: ...

    @overload
    def chat_many(
        self, conversations: Sequence[Conversation], *, return_exceptions: bool, **options: Any
    ) -> Sequence[Answer | SmartSightError]: ...

    def chat_many(
        self,
        conversations: Sequence[Conversation],
        *,
        return_exceptions: bool = False,
        **options: Any,
    ) -> Sequence[Answer | SmartSightError]:
        """Answers in the order given. Conversations about the same videos share their prefix.

        With `return_exceptions`, one that fails or is rejected gives its error in its place.
        """
        settings, control = self._settings(**options)
        cache = CallCache(self.cache)
        results: dict[int, Answer | SmartSightError] = {}
        for index in _grouped_by_video(conversations):
            cache.next_conversation()
            control = replace(control, started_s=time.monotonic())  # each has its own timeout_s
            try:
                answer = Call(
                    self._runtime, cache, conversations[index], settings, control
                ).answer()
                results[index] = gate.enforce(answer, settings)
            except SmartSightError as error:
                if not return_exceptions or isinstance(error, CancelledError):
                    raise
                # A traceback would keep the call's keys and values alive.
                results[index] = error.with_traceback(None)
        return [results[index] for index in range(len(results))]

    def count_tokens(self, messages: Conversation, **options: Any) -> int:
        """The length of the prompt, with its videos, tools and schema. Nothing is encoded."""
        settings, control = self._settings(**options)
        return Call(
            self._runtime, CallCache(self.cache), messages, settings, control
        ).count_tokens()

    def read_ahead(self, video: Video, **options: Any) -> Video:
        """The video with its frames read, which another thread can do while the model works."""
        settings, control = self._settings(**options)
        count = self._runtime.model.frame_count(settings.num_frames)
        return video.fetched(settings, control).holding(count, control, LONGEST_SIDE)

    def tokenize(self, text: str) -> list[int]:
        with self._runtime.exclusive(Control()):
            return encode_text(self._runtime.model, text)

    async def aask(self, video: Video | VideoSource, question: str, **options: Any) -> Answer:
        return await aio.call(lambda cancel: self.ask(video, question, cancel=cancel, **options))

    async def achat(self, messages: Conversation, **options: Any) -> Answer:
        return await aio.call(lambda cancel: self.chat(messages, cancel=cancel, **options))

    async def averify(self, video: Video | VideoSource, claim: str, **options: Any) -> Verdict:
        return await aio.call(lambda cancel: self.verify(video, claim, cancel=cancel, **options))

    def astream(self, messages: Conversation, **options: Any) -> AsyncGenerator[Streamed, None]:
        return aio.iterate(lambda cancel: self.stream(messages, cancel=cancel, **options))

    async def achat_many(self, conversations: Sequence[Conversation], **options: Any) -> Any:
        return await aio.call(
            lambda cancel: self.chat_many(conversations, cancel=cancel, **options),
        )

    def _settings(
        self, cancel: threading.Event | None = None, on_progress: OnProgress = None, **options: Any
    ) -> tuple[Request, Control]:
        request = Request.parse(self.options.model_dump() | options)
        return request, Control(cancel, on_progress, request.timeout_s)


def _grouped_by_video(conversations: Sequence[Conversation]) -> list[int]:
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, messages in enumerate(conversations):
        try:
            origins = tuple(video.origin for video in videos_in(messages))
        except InputError:  # reported when its turn comes
            origins = ()
        groups[origins].append(index)
    return [index for group in groups.values() for index in group]


def _one_turn(video: Video | VideoSource, question: str) -> list[Message]:
    return [Message("user", [video if isinstance(video, Video) else Video(video), question])]
