"""One call, and its attempts at an answer."""

import secrets
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack

from smartsight.answer import Answer, Candidate, Reasoning, Streamed
from smartsight.answering.closed import chance_of_yes, choose, verify
from smartsight.answering.memory import MemoryGuard
from smartsight.answering.sizing import refuse_if_far_too_long
from smartsight.answering.writing import Writing
from smartsight.cache import CallCache
from smartsight.confidence import gate
from smartsight.confidence.assessor import Assessor
from smartsight.confidence.profile import profile_for
from smartsight.confidence.selection import temperatures
from smartsight.control import Control
from smartsight.decoding.runtime import Runtime
from smartsight.decoding.view import View
from smartsight.messages import Message, videos_in
from smartsight.models.instructions import as_plain_turns, instructed
from smartsight.request import Request


class Call:
    def __init__(
        self,
        runtime: Runtime,
        cache: CallCache,
        messages: Sequence[Message],
        options: Request,
        control: Control,
    ) -> None:
        self._runtime, self._cache, self._messages = runtime, cache, messages
        self._options, self._guard = options, MemoryGuard(runtime, cache, control)
        self._control = self._guard.control
        self._seed = secrets.randbits(31) if options.seed is None else options.seed
        self._profile = profile_for(runtime.model.fingerprint, options.calibration)
        self._videos = len(videos_in(messages))
        self._sent = "", ""

    def answer(self) -> Answer:
        """With the gate's verdict, which the caller has to enforce."""
        options = self._options
        if options.choices:
            return self._judged(self._choose, by_chance=False)
        return self._judged(self._write, by_chance=any(temperatures(options, has_video=True)))

    def verify(self, claim: str) -> Answer:
        return self._judged(
            lambda view, _: verify(view, self._messages, claim, self._assessor, self._seed),
            by_chance=False,
        )

    def candidates(self) -> tuple[Candidate, ...]:
        def write_all() -> tuple[Candidate, ...]:
            self._begin()
            view = self._view(0)
            with self._runtime.exclusive(self._control), ExitStack() as stack:
                return self._start(view, 0, stack).candidates()

        return self._guard.call(write_all)

    def chance_of_yes(self) -> float:
        def measure() -> float:
            self._begin()
            view = self._view(0)
            with self._runtime.exclusive(self._control):
                return chance_of_yes(view, self._messages, self._assessor)

        return self._guard.call(measure)

    def count_tokens(self) -> int:
        messages = instructed(as_plain_turns(self._messages), self._options)
        view = self._view(0)
        with self._runtime.exclusive(self._control):
            return len(view.lay_out(messages)[0])

    def stream(self) -> Generator[Streamed, None, None]:
        """Ungated. The model is free between pieces, so a slow reader holds up nobody."""
        return self._guard.iterate(self._stream)

    def _stream(self) -> Generator[Streamed, None, None]:
        self._begin()
        view = self._view(0)
        with ExitStack() as stack:
            with self._runtime.exclusive(self._control):
                writing = self._start(view, 0, stack)
                writing.choose()
            while not writing.finished:
                yield from self._unsent(writing.settled)
                with self._runtime.exclusive(self._control):
                    writing.advance()
            with self._runtime.exclusive(self._control):
                answer = writing.conclude()
        yield from self._unsent((answer.reasoning, answer.text))
        yield answer

    def _unsent(self, written: tuple[str, str]) -> Iterator[Streamed]:
        """A second try, after memory ran out, writes the same text from its start."""
        sent = self._sent
        self._sent = max(sent[0], written[0], key=len), max(sent[1], written[1], key=len)
        return pieces(written, sent)

    def _begin(self) -> None:
        """Each try starts with no evidence from an earlier one."""
        refuse_if_far_too_long(
            self._runtime, self._cache, self._messages, self._options, self._control
        )
        self._assessor = Assessor(self._runtime, self._profile, self._options, self._videos)

    def _judged(self, attempt: Callable[[View, int], Answer], by_chance: bool) -> Answer:
        def judge() -> Answer:
            self._begin()
            attempts = self._attempts(attempt, by_chance)
            if gate.applies(self._messages, self._options):
                return gate.judge(attempts, self._options)
            return next(attempts)

        return self._guard.call(judge)

    def _attempts(
        self, attempt: Callable[[View, int], Answer], by_chance: bool
    ) -> Iterator[Answer]:
        """Each looks at other frames. Where a video has no others, only chance could differ."""
        seen = set()
        for number in range(self._options.max_attempts):
            view = self._view(number)
            if view.digests in seen and not by_chance:
                return
            seen.add(view.digests)
            with self._runtime.exclusive(self._control):
                answer = attempt(view, number)
            yield answer

    def _view(self, look: int) -> View:
        return View(self._runtime, self._cache, self._messages, self._options, self._control, look)

    def _choose(self, view: View, _: int) -> Answer:
        return choose(view, self._messages, self._options, self._assessor, self._seed)

    def _write(self, view: View, number: int) -> Answer:
        with ExitStack() as stack:
            writing = self._start(view, number, stack)
            writing.choose()
            while not writing.finished:
                writing.advance()
            return writing.conclude()

    def _start(self, view: View, number: int, stack: ExitStack) -> Writing:
        seed = self._seed, number
        return Writing(view, self._messages, self._options, self._assessor, seed, stack)


def pieces(written: tuple[str, str], sent: tuple[str, str] = ("", "")) -> Iterator[Streamed]:
    """What is new of the reasoning and of the text."""
    reasoning, text = (now[len(before) :] for now, before in zip(written, sent, strict=True))
    if reasoning:
        yield Reasoning(reasoning)
    if text:
        yield text
