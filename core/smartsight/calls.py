"""The calls that a model in this process and one on a server have in common."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Generator, Sequence
from typing import Self, Unpack

from smartsight.answer import Answer, Streamed, Verdict
from smartsight.base.workers import Workers
from smartsight.keywords import AsyncCallKeywords, CallKeywords
from smartsight.media import Video, VideoSource
from smartsight.messages import Message
from smartsight.moments import Moments, Summary
from smartsight.options import LoadOptions, Options

Conversation = Sequence[Message]


class Engine(ABC):
    """What the adapters need. `SmartSight` documents each call. Nothing here imports PyTorch."""

    options: Options
    load_options: LoadOptions
    model_name: str
    fingerprint: str
    context_tokens: int
    _workers: Workers

    @abstractmethod
    def chat(self, messages: Conversation, **options: Unpack[CallKeywords]) -> Answer: ...

    @abstractmethod
    def stream(
        self, messages: Conversation, **options: Unpack[CallKeywords]
    ) -> Generator[Streamed]: ...

    @abstractmethod
    def verify(
        self, video: Video | VideoSource, claim: str, **options: Unpack[CallKeywords]
    ) -> Verdict: ...

    @abstractmethod
    def chance_of_yes(
        self, video: Video | VideoSource, question: str, **options: Unpack[CallKeywords]
    ) -> float: ...

    @abstractmethod
    def find(
        self, video: Video | VideoSource, claim: str, **options: Unpack[CallKeywords]
    ) -> Moments: ...

    @abstractmethod
    def summarize(self, video: Video | VideoSource, **options: Unpack[CallKeywords]) -> Summary: ...

    @abstractmethod
    def count_tokens(self, messages: Conversation, **options: Unpack[CallKeywords]) -> int: ...

    @abstractmethod
    def tokenize(self, text: str) -> list[int]: ...

    @abstractmethod
    def close(self) -> None: ...

    def ask(
        self, video: Video | VideoSource, question: str, **options: Unpack[CallKeywords]
    ) -> Answer:
        """Answer one question about one video.

        Args:
            video: A `Video`, or anything that it takes, such as a path or a URL.
            question: The question, or any other instruction.
            **options: Overrides of the engine's options, `on_progress`, and a `cancel` event.

        Returns:
            The answer, with its confidence and TAC.

        Raises:
            LowConfidenceError: A gate is set, and the answer did not meet it.

        Example:
            >>> engine.ask("clip.mp4", "What color is the ball?", choices=["red", "blue"]).text
            'red'
        """
        return self.chat(one_turn(video, question), **options)

    async def aask(
        self, video: Video | VideoSource, question: str, **options: Unpack[AsyncCallKeywords]
    ) -> Answer:
        """`ask` as a coroutine. Cancelling its task stops the work, as for all that follow."""
        return await self._workers.call(lambda c: self.ask(video, question, cancel=c, **options))

    async def achat(self, messages: Conversation, **options: Unpack[AsyncCallKeywords]) -> Answer:
        """`chat` as a coroutine."""
        return await self._workers.call(lambda c: self.chat(messages, cancel=c, **options))

    async def averify(
        self, video: Video | VideoSource, claim: str, **options: Unpack[AsyncCallKeywords]
    ) -> Verdict:
        """`verify` as a coroutine."""
        return await self._workers.call(lambda c: self.verify(video, claim, cancel=c, **options))

    async def afind(
        self, video: Video | VideoSource, claim: str, **options: Unpack[AsyncCallKeywords]
    ) -> Moments:
        """`find` as a coroutine."""
        return await self._workers.call(lambda c: self.find(video, claim, cancel=c, **options))

    async def asummarize(
        self, video: Video | VideoSource, **options: Unpack[AsyncCallKeywords]
    ) -> Summary:
        """`summarize` as a coroutine."""
        return await self._workers.call(lambda c: self.summarize(video, cancel=c, **options))

    def astream(
        self, messages: Conversation, **options: Unpack[AsyncCallKeywords]
    ) -> AsyncGenerator[Streamed]:
        """`stream` as an async generator."""
        return self._workers.iterate(lambda c: self.stream(messages, cancel=c, **options))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def one_turn(video: Video | VideoSource, question: str) -> list[Message]:
    return [Message("user", [video if isinstance(video, Video) else Video(video), question])]
