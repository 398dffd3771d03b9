"""The command line with a full disk, a hub that is down, or a missing extra."""

import os
import shutil
import subprocess
import sys
import threading

import pytest

from helpers.marks import on_linux
from smartsight_integrations.cli import main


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
    result = command("ask", clip, "What?", "--model", "acme/model", env=environment, setup=setup)
    assert_one_line(result, "Cannot load model 'acme/model'")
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
        shutil.copytree(folder, tmp_path / f"hub/models--acme--{name}/snapshots/{'a' * 40}")
        (tmp_path / f"hub/models--acme--{name}/refs").mkdir()
        (tmp_path / f"hub/models--acme--{name}/refs/main").write_text("a" * 40)
    environment = {n: v for n, v in os.environ.items() if not n.upper().startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "NO_PROXY": "*"}
    index = f"Library({str(tmp_path)!r}, encoder='acme/siglip').add({str(clip)!r})"
    setup = f"from smartsight import Library; assert {index}.added"
    result = command("ask", clip, "What?", "--model", "acme/model", env=environment, setup=setup)
    done.set()
    assert result.returncode == 0, result.stderr
    assert len([path for path, _ in server.requests if "/acme/" in path]) == 1


def test_a_missing_extra_is_one_line(tmp_path):
    result = command(
        "batch", "a", "--out", tmp_path / "b", "--ray", setup="sys.modules['ray'] = None"
    )
    assert_one_line(result, "smartsight-integrations[ray]")
