"""Threads, tasks and cancellation on one engine."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from helpers import clips
from helpers.checks import assert_same_answer
from helpers.marks import under_both_selections
from smartsight import (
    CancelledError,
    InputError,
    LowConfidenceError,
    Message,
    TimedOutError,
    VideoError,
)
from smartsight.base.control import Control
from smartsight.models.image_text import load_encoder

EARLY = {"vav_ratio": 1e6, "vav_window": 2, "min_new_tokens": 24}  # a winner after three tokens
STAGES = ["reading", "encoding", "prefilling", "sampling", "finishing"]


def jobs(count):
    return [(clips.turn(clips.scenes(seed=n % 3), f"Question {n}?"), n) for n in range(count)]


def test_threads_get_the_answers_they_would_get_alone(family_engine):
    def run(job):
        messages, seed = job
        if seed % 2:
            return family_engine.chat(messages, seed=seed, **EARLY)
        return list(family_engine.stream(messages, seed=seed, **EARLY))[-1]

    with ThreadPoolExecutor(16) as pool:
        together = list(pool.map(run, jobs(16)))
    for answer, job in zip(together, jobs(16), strict=True):
        family_engine.cache.clear()
        assert_same_answer(answer, run(job))


@under_both_selections
def test_sixteen_tasks_get_the_answers_they_would_get_alone(engine):
    async def streamed(messages, seed):
        return [item async for item in engine.astream(messages, seed=seed, **EARLY)][-1]

    async def run():
        return await asyncio.gather(
            *(streamed(m, n) if n % 2 else engine.achat(m, seed=n, **EARLY) for m, n in jobs(16))
        )

    for answer, (messages, seed) in zip(asyncio.run(run()), jobs(16), strict=True):
        engine.cache.clear()
        assert_same_answer(answer, engine.chat(messages, seed=seed, **EARLY))


def test_a_task_that_is_slow_to_read_holds_up_no_other(engine, clip):
    released = threading.Event()

    def stall(progress):
        assert progress.stage != "reading" or released.wait(30), "the other task never ran"

    async def run():
        slow = asyncio.ensure_future(engine.aask(clip, "What?", on_progress=stall))
        await asyncio.sleep(0)
        await engine.aask(clips.scenes(seed=1), "What?")
        released.set()
        return await slow

    assert asyncio.run(run()).token_ids


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("error", [KeyboardInterrupt, TimedOutError])
def test_ctrl_c_or_a_timeout_stops_within_a_step_and_harms_nothing(
    engine, clip, monkeypatch, stage, error
):
    wanted, seen = engine.ask(clip, "What?", **EARLY), []
    engine.cache.clear()

    def watch(progress):
        seen.append(progress.stage)
        if progress.stage == stage and error is KeyboardInterrupt:
            raise KeyboardInterrupt
        if progress.stage == stage:
            monkeypatch.setattr(
                "smartsight.base.control.time", SimpleNamespace(monotonic=lambda: 1e12)
            )

    with pytest.raises(error):
        engine.ask(clip, "What?", timeout_s=600, on_progress=watch, **EARLY)
    assert seen.index(stage) == len(seen) - 1
    with ThreadPoolExecutor(1) as pool:  # another thread, which a lock left held would stop
        assert_same_answer(pool.submit(engine.ask, clip, "What?", **EARLY).result(30), wanted)


@under_both_selections
def test_async_twins_equal_the_blocking_calls(engine, clip):
    async def streamed():
        return [item async for item in engine.astream(clips.turn(clip), **EARLY)]

    async def run():
        return await asyncio.gather(
            engine.aask(clip, "What happens?", **EARLY),
            engine.achat(clips.turn(clip), **EARLY),
            engine.achat_many([clips.turn(clip)], **EARLY),
            streamed(),
        )

    asked, chatted, (many,), (*pieces, last) = asyncio.run(run())
    for answer in (asked, chatted, many, last):
        assert_same_answer(answer, engine.chat(clips.turn(clip), **EARLY))
    assert "".join(pieces) == last.text


@pytest.mark.parametrize("stage", STAGES)
@under_both_selections
def test_cancelling_stops_within_a_step_and_harms_nothing(engine, clip, stage):
    wanted = engine.ask(clip, "What?", **EARLY)
    engine.cache.clear()
    cancel, seen = threading.Event(), []

    def watch(progress):
        seen.append(progress.stage)
        if progress.stage == stage:
            cancel.set()

    with pytest.raises(CancelledError):
        engine.ask(clip, "What?", cancel=cancel, on_progress=watch, **EARLY)
    assert seen.index(stage) == len(seen) - 1
    assert_same_answer(engine.ask(clip, "What?", **EARLY), wanted)


def test_a_call_that_waits_its_turn_can_be_cancelled(engine):
    hello, cancel, outcomes = [Message("user", "Hello.")], threading.Event(), []
    cancel.set()

    def while_the_model_is_busy(_):
        outcomes.append(pool.submit(engine.chat, hello, cancel=cancel).exception(timeout=30))

    with ThreadPoolExecutor(1) as pool:
        engine.chat(hello, max_new_tokens=1, on_progress=while_the_model_is_busy)
    assert [type(outcome) for outcome in outcomes] == [CancelledError]


@pytest.mark.parametrize("streaming", [False, True])
@under_both_selections
def test_cancelling_a_task_stops_its_work(engine, clip, streaming):
    entered, released, steps = threading.Event(), threading.Event(), []

    def pause(progress):
        if progress.stage == "sampling":
            steps.append(progress.done)
            entered.set()
            assert released.wait(30), "the event loop was blocked"

    async def run():
        messages = clips.turn(clip)
        task = asyncio.ensure_future(
            anext(engine.astream(messages, on_progress=pause))
            if streaming
            else engine.achat(messages, on_progress=pause)
        )
        await asyncio.to_thread(entered.wait, 30)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        released.set()
        return await engine.achat(messages)

    assert asyncio.run(run()).token_ids
    assert steps == [1]


@under_both_selections
def test_an_unfinished_stream_blocks_no_other_call(engine, clip):
    stream = engine.stream(clips.turn(clip), **EARLY)
    first = next(stream)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(engine.ask, clips.scenes(seed=5), "Other?", **EARLY).result(timeout=30)
    *pieces, answer = stream
    assert first + "".join(pieces) == answer.text
    assert_same_answer(answer, engine.chat(clips.turn(clip), **EARLY))


@under_both_selections
def test_chat_many_can_return_errors_in_place(engine, clip):
    conversations = [clips.turn("missing.mp4"), [Message("user", "Hi.")], clips.turn(clip), []]
    missing, text, rejected, empty = engine.chat_many(
        conversations, min_confidence=1, return_exceptions=True
    )
    assert [*map(type, (missing, rejected, empty))] == [VideoError, LowConfidenceError, InputError]
    assert text.token_ids
    with pytest.raises(VideoError):
        engine.chat_many(conversations)


def test_each_conversation_of_many_has_its_own_timeout(engine, clip, monkeypatch):
    now = [0]
    monkeypatch.setattr("smartsight.base.control.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr("smartsight.engine.Control", lambda *a: Control(*a, started_s=now[0]))

    def pass_time(progress):
        now[0] += 1000 * (progress.stage == "prefilling")

    conversations = [clips.turn(clip, f"Question {number}?") for number in range(4)]
    assert len(engine.chat_many(conversations, timeout_s=2500, on_progress=pass_time)) == 4


def test_calls_that_wait_together_for_siglip_to_load_all_finish(engine, profile, monkeypatch):
    options = profile(claim={"image_text": 1}) | {"timeout_s": 20}
    both_wait = threading.Event()
    waiting = []

    def load_slowly(*arguments):
        both_wait.wait(30)
        return load_encoder(*arguments)

    def notice(progress):
        if progress.stage == "checking":
            waiting.append(progress)
        if len(waiting) == 2:
            both_wait.set()

    def verify(seed):
        return engine.verify(clips.scenes(seed=seed), "A dog.", on_progress=notice, **options)

    monkeypatch.setattr("smartsight.models.auxiliary.load_encoder", load_slowly)
    with ThreadPoolExecutor(2) as pool:
        assert all("image_text" in verdict.answer.signals for verdict in pool.map(verify, (0, 1)))
