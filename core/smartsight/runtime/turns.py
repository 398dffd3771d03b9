"""Sharing one model among calls: whose thread runs next, and whose tokens run together.

Each call keeps its own thread, so the pipeline reads as if it were alone. One thread has the model
at a time. It gives way between layers and frames, and whenever it wants a short pass of the
language model, so that the others can add their tokens to that pass.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from smartsight.base.control import Control
from smartsight.base.threads import POLL_S, reset_after_fork

_SLICE_S = 0.05  # how far a call may get ahead of another before it gives way


@dataclass(eq=False)
class _Turn:
    control: Control
    woken: threading.Condition
    is_admitted: bool = False
    depth: int = 1
    # It has just arrived or had its pass, so it is about to ask for one, and is worth waiting for.
    is_awaited: bool = True
    blocked_by: Hashable = None  # a claim that another call has
    work: Any = None  # that waits for a shared pass
    run: Any = None  # only work for the same function is joined
    result: Any = None


class Turns:
    """The model goes to the call that has had it for the least time.

    At most `most_calls` are let in, oldest first, since each holds its own keys and values.
    """

    def __init__(self, most_calls: int) -> None:
        self.most_calls = most_calls
        self.reset()
        reset_after_fork(self)

    def reset(self) -> None:
        self._mutex = threading.Lock()
        self._by_thread: dict[int, _Turn] = {}
        self._claims: dict[Hashable, _Turn] = {}
        self._holder: _Turn | None = None
        self._since_s = 0.0  # when the holder was last charged

    @contextmanager
    def taken(self, control: Control, is_resuming: bool = False) -> Iterator[None]:
        """Use the model inside the block. While it waits, the call can be cancelled or time out."""
        thread = threading.get_ident()
        with self._mutex:
            if turn := self._by_thread.get(thread):
                turn.depth += 1
            else:
                turn = self._by_thread[thread] = _Turn(control, threading.Condition(self._mutex))
                # A stream that has begun already holds its memory, so it does not queue again.
                if is_resuming and self._may_share(turn):
                    self._admit(turn)
        try:
            with self._mutex:
                self._wait_for_the_model(turn)
            yield
        finally:
            self._leave(thread, turn)

    def give_way(self) -> None:
        """Call it between two pieces of long work."""
        if not (turn := self._among_others()):
            return
        with self._mutex:
            turn.is_awaited = False
            self._charge([turn])
            rival = self._next(besides=turn)
            if rival and (rival.is_awaited or _used_s(rival) + _SLICE_S < _used_s(turn)):
                self._hand_to(rival)
                self._wait_for_the_model(turn)

    def together[Work, Result](
        self, work: Work, run: Callable[[Sequence[Work]], Sequence[Result]]
    ) -> Result | None:
        """Run this work in one pass with that of other calls. None means that it has to run alone.

        That is so if no other work came, and also if the pass failed: each call then finds out
        for itself whether the fault was its own.
        """
        if not (turn := self._among_others()):
            return None
        with self._mutex:
            turn.work, turn.run, turn.result, turn.is_awaited = work, run, None, False
            self._charge([turn])
            self._holder = None
            self._wait_for_the_model(turn)
            waiting = (each for each in self._by_thread.values() if each.work is not None)
            members = [each for each in waiting if each.run == run]
        if turn in members:  # or else another call's thread has run it
            self._run_for(members, run)
        result: Result | None = turn.result
        turn.result = None
        return result

    def _run_for(self, members: Sequence[_Turn], run: Callable[[Any], Sequence[Any]]) -> None:
        works = [member.work for member in members]
        results: Sequence[Any] = [None] * len(members)
        try:
            with suppress(Exception):
                results = run(works) if len(works) > 1 else results
        finally:
            with self._mutex:
                self._charge(members)
                for member, result in zip(members, results, strict=True):
                    member.work, member.result, member.is_awaited = None, result, True

    @contextmanager
    def claimed(self, key: Hashable) -> Iterator[None]:
        """Wait while another call computes what `key` names, so as to find it in the cache."""
        with self._mutex:
            turn = self._by_thread.get(threading.get_ident())
            if turn and self._claims.get(key, turn) is not turn:
                turn.blocked_by = key
                self._charge([turn])
                self._holder = None
                self._wait_for_the_model(turn)
                turn.blocked_by = None
            if turn:
                self._claims[key] = turn
        try:
            yield
        finally:
            with self._mutex:
                self._claims.pop(key, None)

    def _among_others(self) -> _Turn | None:
        """This thread's turn, if any other call could use the model."""
        if self.most_calls == 1 or len(self._by_thread) < 2:
            return None
        return self._by_thread.get(threading.get_ident())

    def _wait_for_the_model(self, turn: _Turn) -> None:
        while True:
            if self._holder is None:
                self._hand_to(self._next())
            if self._holder is turn:
                return
            turn.woken.wait(POLL_S)
            turn.control.raise_if_stopped()

    def _leave(self, thread: int, turn: _Turn) -> None:
        with self._mutex:
            turn.depth -= 1
            if turn.depth:
                return
            self._by_thread.pop(thread, None)
            if self._holder is turn:
                self._charge([turn])
                self._holder = None
            if self._holder is None:
                self._hand_to(self._next())

    def _next(self, besides: _Turn | None = None) -> _Turn | None:
        # A call that comes back for its next window or attempt keeps its place in the queue.
        for turn in sorted(self._by_thread.values(), key=lambda turn: turn.control.started_s):
            if not turn.is_admitted:
                if not self._has_room_for(turn):
                    break  # later ones would otherwise keep one that has to be alone out for ever
                self._admit(turn)
        ready = [
            turn
            for turn in self._admitted()
            if turn is not besides and turn.blocked_by not in self._claims
        ]
        return min(ready, key=lambda turn: (not turn.is_awaited, _used_s(turn)), default=None)

    def _has_room_for(self, turn: _Turn) -> bool:
        count = len(self._admitted())
        return not count or (count < self.most_calls and self._may_share(turn))

    def _may_share(self, newcomer: _Turn) -> bool:
        turns = newcomer, *self._admitted()
        return self.most_calls > 1 and not any(turn.control.needs_all_memory for turn in turns)

    def _admit(self, turn: _Turn) -> None:
        """A newcomer is owed nothing for the time before it came."""
        least_s = min(map(_used_s, self._admitted()), default=0)
        turn.control.account.used_s = max(_used_s(turn), least_s)
        turn.is_admitted = True

    def _admitted(self) -> list[_Turn]:
        return [turn for turn in self._by_thread.values() if turn.is_admitted]

    def _hand_to(self, turn: _Turn | None) -> None:
        self._holder = turn
        self._since_s = time.perf_counter()
        if turn:
            turn.woken.notify()

    def _charge(self, turns: Sequence[_Turn]) -> None:
        now_s = time.perf_counter()
        for turn in turns:
            turn.control.account.used_s += (now_s - self._since_s) / len(turns)
        self._since_s = now_s


def _used_s(turn: _Turn) -> float:
    return turn.control.account.used_s
