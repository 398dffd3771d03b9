"""Calls that run at once share the model's passes, and not their results."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from helpers import clips, more_families, tiny
from helpers.checks import assert_same_answer
from helpers.sharing import at_once, wait_for_calls
from smartsight import CancelledError, SmartSight
from smartsight.base.control import Control
from smartsight.runtime import attention, decoder, tree
from smartsight.runtime.turns import Turns

LONG = {"min_new_tokens": 24, "vav_ratio": 1e6, "vav_window": 6}
OPTIONS = {"device": "cpu", "dtype": "float32", "num_frames": 4, "seed": 0, "selection": "tac"}


@pytest.fixture
def engine(checkpoints, tmp_path):
    """It has a model to itself, so nothing that another test left running takes a turn."""
    folder = shutil.copytree(checkpoints["qwen"], tmp_path / "model")
    return SmartSight(folder, max_new_tokens=24, **OPTIONS)


@pytest.fixture
def packs(monkeypatch):
    """The passes of each shared run of the language model that succeeded."""
    runs, real = [], decoder.run_packed

    def noting(model, logits, passes):
        results = real(model, logits, passes)
        runs.append(passes)
        return results

    monkeypatch.setattr(decoder, "run_packed", noting)
    return runs


@pytest.mark.parametrize("family", tiny.FAMILIES | more_families.FAMILIES)
def test_answers_in_a_shared_batch_equal_those_alone(checkpoints, family, packs):
    engine = SmartSight(checkpoints[family], max_new_tokens=24, **OPTIONS, **LONG)
    calls = [
        partial(engine.ask, clips.scenes(seed=n % 2), "Why? " * (n + 1), num_candidates=count)
        for n, count in enumerate([4, 1, 20, 10])
    ]
    alone = [call() for call in calls]
    together = at_once(engine, *calls)
    assert max(map(len, packs)) == 4
    assert any(len({each.gives_logits for each in passes}) == 2 for passes in packs)
    for answer, wanted in zip(together, alone, strict=True):
        assert_same_answer(answer, wanted, tol=5e-4)


def test_chat_many_shares_its_steps(engine, clip, packs):
    conversations = [clips.turn(clip, f"Why {n}?") for n in range(9)]
    waited = threading.Event()

    def wait_for_the_rest(progress):
        """A tiny model can finish an answer before a busy machine starts the next thread."""
        is_in_pool = threading.current_thread().name.startswith("smartsight-call")
        if is_in_pool and progress.stage == "sampling" and not waited.is_set():
            wait_for_calls(engine._shared.decoder.turns, 8)
            waited.set()

    answers = engine.chat_many(conversations, on_progress=wait_for_the_rest, **LONG)
    assert max(map(len, packs)) == 8
    assert [a.text for a in answers] == [engine.chat(c, **LONG).text for c in conversations]


def test_a_new_video_is_read_by_the_model_once_for_all_its_callers(engine, clip):
    stages = []
    ask = partial(engine.ask, clip, "Why?", on_progress=stages.append)
    first, *others = at_once(engine, ask, ask, ask, when=("encoding", 0))
    assert "encoding" not in {progress.stage for progress in stages}
    assert sum(answer.usage.cached_input_tokens == 0 for answer in (first, *others)) == 1


def test_a_call_that_fails_in_a_shared_pass_takes_no_other_with_it(engine, clip, monkeypatch):
    real, failures = tree._TreeAttention.__call__, []

    def failing(self, layer, query, *rest):
        if len(query) == 3 and layer == 1:
            failures.append(layer)
            raise ZeroDivisionError
        return real(self, layer, query, *rest)

    good, bad = (
        partial(engine.ask, clip, "Why?", num_candidates=n, temperature=9, **LONG) for n in (2, 3)
    )
    wanted = good()
    monkeypatch.setattr(tree._TreeAttention, "__call__", failing)
    first, failed, last = at_once(engine, good, bad, good)
    assert isinstance(failed, ZeroDivisionError)
    assert len(failures) == 2  # once in the shared pass, and once alone
    assert_same_answer(first, wanted, tol=5e-4)
    assert_same_answer(last, wanted, tol=5e-4)


def test_a_cancelled_call_leaves_and_the_rest_go_on(engine, clip):
    cancel = threading.Event()

    def stop(progress):
        if progress[:2] == ("sampling", 2):
            cancel.set()

    ask = partial(engine.ask, clip, "Why?", **LONG)
    stayed, left = at_once(engine, ask, partial(ask, cancel=cancel, on_progress=stop))
    assert isinstance(left, CancelledError)
    assert_same_answer(stayed, ask(), tol=5e-4)


def test_a_short_call_ends_while_a_long_one_goes_on(engine, clip):
    ended = []

    def ask(tokens, **options):
        engine.ask(clip, "Why?", min_new_tokens=tokens, max_new_tokens=tokens, **options)
        ended.append(tokens)

    at_once(engine, partial(ask, 200), partial(ask, 5))
    assert ended == [5, 200]


def test_a_long_prefill_gives_way_between_its_layers(engine, clip, monkeypatch):
    real, order = attention.PrefillAttention.__call__, []

    def slow(self, layer, query, *rest):
        if query.shape[2] > 200:
            time.sleep(0.3)
            order.append("layer")
        return real(self, layer, query, *rest)

    def short():
        engine.ask(clip, "Why?", on_progress=lambda progress: order.append(progress.stage))

    engine.ask(clip, "Why?")
    monkeypatch.setattr(attention.PrefillAttention, "__call__", slow)
    start = engine.ask(clip, "Who?").usage.cached_input_tokens
    at_once(engine, partial(engine.ask, clip, "Why? " * 200), short, when=("prefilling", start))
    assert "sampling" in order[: len(order) - order[::-1].index("layer")]


def test_a_call_that_comes_back_goes_before_those_that_came_after_it():
    turns, order = Turns(1), []
    older, newer = Control(), Control(started_s=time.monotonic() + 1)
    older.account.used_s = 100

    def use(control):
        with turns.taken(control):
            order.append(control)

    with ThreadPoolExecutor(2) as pool, turns.taken(Control()):
        for count, control in enumerate([newer, older], 2):
            pool.submit(use, control)
            wait_for_calls(turns, count)
    assert [control is older for control in order] == [True, False]
