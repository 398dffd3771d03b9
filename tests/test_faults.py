"""Limits, running out of memory, and failures on the command line."""

import math
import os
import shutil
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from conftest import ROOT
from helpers import clips
from helpers.checks import assert_same_answer
from smartsight import CancelledError, Message, ModelError, OutOfMemoryError, ToolResult
from smartsight.pipeline.probes import ModelProbes
from smartsight.runtime.workspace import Batch
from smartsight_integrations.cli import main

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")
EARLY = {"vav_ratio": 1e6, "vav_window": 2, "min_new_tokens": 24}
ERRORS = {
    "cpu": lambda: torch.empty(2**60, dtype=torch.uint8),
    "numpy": lambda: np.empty(2**60, np.uint8),
    "cuda": lambda: (_ for _ in ()).throw(torch.OutOfMemoryError("CUDA")),
}


@pytest.fixture
def failing(monkeypatch):
    """Makes the decode steps with these numbers run out of memory."""
    real = Batch.step

    def script(numbers, fail=ERRORS["cpu"]):
        counter = iter(range(10**6))
        monkeypatch.setattr(
            Batch, "step", lambda *a: fail() if next(counter) in numbers else real(*a)
        )

    return script


@pytest.mark.parametrize("kind", ERRORS)
def test_out_of_memory_drops_the_cache_and_tries_once_more(engine, clip, failing, kind):
    wanted = engine.ask(clip, "What?")
    engine.cache.put("another video", np.zeros(9))
    failing({1}, ERRORS[kind])
    assert_same_answer(engine.ask(clip, "What?"), wanted)
    assert engine.cache.get("another video") is None


def test_a_second_failure_names_the_setting_and_poisons_nothing(engine, clip, failing):
    wanted = engine.ask(clip, "What?")
    failing({0, 1})
    with pytest.raises(OutOfMemoryError, match=r"while sampling.*Lower num_candidates"):
        engine.ask(clip, "What?")
    assert_same_answer(engine.ask(clip, "What?"), wanted)


def test_a_stream_that_starts_over_repeats_no_text(engine, clip, failing, says):
    says("One two three four five six.")
    failing({12})
    *pieces, answer = engine.stream(clips.turn(clip), **EARLY | {"max_new_tokens": 40})
    assert "".join(pieces) == answer.text == "One two three four five six."


def test_another_runtime_error_is_not_retried(engine, clip, failing):
    failing({0}, lambda: torch.zeros(2) @ torch.zeros(3))
    with pytest.raises(RuntimeError, match="size"):
        engine.ask(clip, "What?")


@pytest.mark.parametrize("value", [math.nan, math.inf])
def test_a_score_that_is_not_finite_is_an_error(engine, clip, profile, monkeypatch, value):
    monkeypatch.setattr(ModelProbes, "yes_margin", lambda *_: value)
    with pytest.raises(ModelError, match="self_check"):
        engine.verify(clip, "A ball rolls.", min_confidence=0)
    with pytest.raises(ModelError, match="self_check"):
        engine.ask(
            clip,
            "What?",
            choices=["a ball", "a dog"],
            min_confidence=0,
            **profile(choice={"self_check": 1}),
        )


def test_control_tokens_in_a_tool_result_stay_text(family_engine, clip):
    text = "<image><video><|im_end|><end_of_utterance><|video_pad|>"
    counts = [
        family_engine.count_tokens([*clips.turn(clip), Message("tool", ToolResult(own))])
        for own in (text, text.replace("<", "["))
    ]
    assert counts[0] == counts[1]


@on_linux
def test_input_past_a_limit_is_refused_under_a_cap_on_memory_and_time(checkpoints, tmp_path):
    code = """
        import resource, sys, types, av, numpy as np, psutil
        from smartsight import SmartSight, SmartSightError, Video
        from smartsight.media import sources

        engine, folder = SmartSight(sys.argv[1], device="cpu"), sys.argv[2]
        small = np.zeros((2, 56, 56, 3), np.uint8)
        engine.ask(small, "Starts the threads.", max_new_tokens=2)
        with open(huge := folder + "/huge.y4m", "wb") as file:
            file.write(b"YUV4MPEG2 W12000 H12000 F1:1 Cmono\\nFRAME\\n")
        many_4k = np.broadcast_to(np.uint8(0), (2000, 2160, 3840, 3))
        text, endless = "word " * 10**7, types.SimpleNamespace(read=bytes)
        sources.MAX_FILE_OBJECT_BYTES = 2**24
        resource.setrlimit(resource.RLIMIT_AS, [psutil.Process().memory_info().vms + 2**30] * 2)
        seconds = int(sum(psutil.Process().cpu_times()[:2])) + 30
        resource.setrlimit(resource.RLIMIT_CPU, [seconds] * 2)
        for call in (
            lambda: engine.ask(huge, "What?"),
            lambda: Video(many_4k).sample(1000),
            lambda: Video(endless),
            lambda: engine.ask(small, "What?", num_frames=10**6),
            lambda: engine.ask(small, "What?", num_candidates=10**6),
            lambda: engine.ask(small, text),
            lambda: engine.ask(many_4k[:, :1080, :1920], "What?", num_frames=1024),
        ):
            try:
                call()
            except SmartSightError as error:
                print(error)
    """
    command = [sys.executable, "-c", textwrap.dedent(code), checkpoints["smolvlm"], tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    causes = (
        "67,108,864 pixels",
        "345 would fit",
        "larger than",
        "1024",
        "256",
        "characters",
        "would fit",
    )
    assert len(lines := result.stdout.splitlines()) == len(causes), result.stdout + result.stderr
    assert [line for line, cause in zip(lines, causes, strict=True) if cause not in line] == []


@pytest.mark.slow
def test_memory_is_flat_over_a_thousand_videos(checkpoints, tmp_path):
    """In a new process, where no memory that other tests have freed can hide growth."""
    code = """
        import gc, sys, psutil
        from helpers import clips
        from smartsight import SmartSight

        engine = SmartSight(sys.argv[1], cache_bytes=2**22, max_new_tokens=4, device="cpu")
        for number in range(1000):
            path = f"{sys.argv[2]}/{number}.avi"
            engine.ask(clips.write(path, clips.scenes(seed=number)), "What?")
            if number in (199, 999):
                gc.collect()
                print(psutil.Process().memory_info().rss)
    """
    arguments = [sys.executable, "-c", textwrap.dedent(code), checkpoints["qwen"], tmp_path]
    early, late = map(int, subprocess.check_output(arguments, cwd=ROOT / "tests").split())
    print(early, late)
    assert late - early < 2**24  # one video's frames are 2**18 bytes


def command(*arguments, setup="", **keywords):
    code = f"import sys; {setup}\nfrom smartsight_integrations.cli import main; sys.exit(main())"
    keywords = {
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
        "timeout": 200,
    } | keywords
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments), "--quiet"], **keywords)


def assert_one_line(result, cause):
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert cause in result.stderr


@pytest.mark.parametrize("status", [403, 503])
def test_a_failed_model_download_is_one_line(server, clip, tmp_path, status):
    server.otherwise = status, {}, b""
    environment = {n: v for n, v in os.environ.items() if not n.upper().startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
    setup = "import time; time.sleep = lambda _: None"  # the hub's waits between tries
    result = command("ask", clip, "What?", "--model", "own/model", env=environment, setup=setup)
    assert_one_line(result, "Cannot load model 'own/model'")
    assert server.requests


@on_linux
def test_a_full_disk_is_one_line(checkpoints, clip):
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = command("ask", clip, "What?", "--model", checkpoints["qwen"], stdout=full)
    assert_one_line(result, "No space left")


@on_linux
def test_a_full_disk_names_the_path(checkpoints, clip, tmp_path, capsys):
    (report := tmp_path / "why.html").symlink_to("/dev/full")
    arguments = "ask", clip, "What?", "--model", checkpoints["qwen"], "--report", report
    assert main([*map(str, arguments), "--max-new-tokens=2"]) == 1
    assert f"No space left on device: '{report}'" in capsys.readouterr().err


@pytest.mark.parametrize("reply", ["503", "silence"])
def test_cached_models_load_with_one_request_to_a_hub_that_is_down(
    server, checkpoints, encoder, clip, tmp_path, reply
):
    done = threading.Event()
    server.otherwise = (503, {}, b"") if reply == "503" else lambda _: done.wait(60)
    for name, folder in (("model", checkpoints["qwen"]), ("siglip", encoder)):
        shutil.copytree(folder, tmp_path / f"hub/models--own--{name}/snapshots/{'a' * 40}")
        (tmp_path / f"hub/models--own--{name}/refs").mkdir()
        (tmp_path / f"hub/models--own--{name}/refs/main").write_text("a" * 40)
    environment = {n: v for n, v in os.environ.items() if not n.upper().startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
    index = f"Library({str(tmp_path)!r}, encoder='own/siglip').add({str(clip)!r})"
    setup = f"from smartsight import Library; assert {index}.added"
    result = command("ask", clip, "What?", "--model", "own/model", env=environment, setup=setup)
    done.set()
    assert result.returncode == 0, result.stderr
    assert len([path for path, _ in server.requests if "/own/" in path]) == 1


def test_the_second_models_download_holds_up_no_call_and_can_be_cancelled(
    engine, clip, profile, monkeypatch
):
    started, downloaded, cancel = threading.Event(), threading.Event(), threading.Event()

    def download(*_):
        started.set()
        downloaded.wait(60)
        raise OSError

    monkeypatch.setattr("smartsight.models.auxiliary.load_encoder", download)
    options = profile(claim={"image_text": 1})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(engine.verify, clip, "It moves.", cancel=cancel, **options)
        assert started.wait(60)
        assert engine.ask(clip, "What?", timeout_s=30).text
        cancel.set()
        assert isinstance(waiting.exception(30), CancelledError)
    downloaded.set()
    assert engine.ask(clip, "What?", timeout_s=30).text


@on_linux
def test_a_forked_child_answers_as_its_parent_does(checkpoints, clip):
    code = """
        import asyncio, multiprocessing, sys, torch
        from smartsight import SmartSight

        torch.set_num_threads(2)
        engine = SmartSight(sys.argv[1], max_new_tokens=4, seed=0)

        def ask():
            engine.cache.clear()
            torch.ones(2**20).exp()  # large enough to need OpenMP's threads
            plain = engine.ask(sys.argv[2], "What?")
            awaited = asyncio.run(engine.aask(sys.argv[2], "Who?"))
            print(plain.token_ids, awaited.token_ids, flush=True)

        ask()
        child = multiprocessing.get_context("fork").Process(target=ask, daemon=True)
        child.start()
        child.join(60)
    """
    arguments = [sys.executable, "-c", textwrap.dedent(code), checkpoints["qwen"], clip]
    parent, child = subprocess.check_output(arguments, text=True).splitlines()
    assert child == parent


def test_each_conversation_of_many_has_its_own_timeout(engine, clip, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr("time.monotonic", lambda: now[0])

    def pass_time(progress):
        now[0] += 1000 * (progress.stage == "prefilling")

    conversations = [clips.turn(clip, f"Question {number}?") for number in range(4)]
    assert len(engine.chat_many(conversations, timeout_s=2500, on_progress=pass_time)) == 4


def test_a_missing_extra_is_one_line(tmp_path):
    result = command(
        "batch", "a", "--out", tmp_path / "b", "--ray", setup="sys.modules['ray'] = None"
    )
    assert_one_line(result, "smartsight-integrations[ray]")
