"""The scripts in examples/ run as they stand, on the real models."""

import runpy

import pytest

from conftest import ROOT
from helpers.scripted import Scripted
from smartsight import SmartSight

pytestmark = pytest.mark.slow
TRUE, FALSE = "The ball is red.", "A man is riding a horse."


@pytest.fixture(scope="module", autouse=True)
def loaded_once():
    return SmartSight()


@pytest.fixture
def run(ball_clip, monkeypatch, capsys):
    def script(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, str(ball_clip), *arguments])
        monkeypatch.setattr("secrets.randbits", lambda _: 0)
        runpy.run_path(ROOT / "examples" / name, run_name="__main__")
        return capsys.readouterr().out

    return script


def test_video_agent(run):
    _, seen, _, colour, _, dog = run("video_agent.py").lower().splitlines()
    assert "(open" in seen
    assert "red" in colour
    assert "(yes_no" in dog


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("claim", [TRUE, FALSE])
def test_gated_action(run, claim, planned):
    check, alert = (
        ("verify_claim", {"video": "camera", "claim": claim}),
        ("send_alert", {"message": claim}),
    )
    planner = [Scripted.saying(check, alert, "Done.")] if planned else []
    assert ("ALERT" in run("gated_action.py", claim, *planner)) == (claim == TRUE)


@pytest.mark.parametrize("claim", [TRUE, FALSE])
def test_camera_alert(run, claim, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("camera_alert.py", claim).count("ALERT") == (claim == TRUE)


def test_fallback(run):
    assert "red" in (out := run("fallback.py").lower())
    assert "answered by huggingfacetb/smolvlm2-500m" in out


def test_video_library(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, _, colour, source, _, _, chef = run("video_library.py").splitlines()
    assert "red" in colour.lower()
    assert "clip.mp4, 0 to 4 s" in source
    assert "found nothing" in chef
