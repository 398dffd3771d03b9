"""Limits on input and on memory, each in a new process."""

import subprocess
import sys
import textwrap

import pytest

from conftest import ROOT
from helpers.marks import on_linux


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
