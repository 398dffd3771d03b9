import os
import runpy
from pathlib import Path

import pytest
import torch

from helpers import clips, tiny
from helpers.reference import Reference
from smartsight import SmartSight

ROOT = Path(__file__).parent.parent


def pytest_runtest_setup(item):
    if item.get_closest_marker("needs_cuda") and not torch.cuda.is_available():
        (pytest.fail if os.environ.get("REQUIRE_CUDA") else pytest.skip)("no CUDA device")


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory):
    return {name: tiny.save(name, tmp_path_factory.mktemp(name)) for name in tiny.FAMILIES}


@pytest.fixture(scope="session", params=tiny.FAMILIES)
def checkpoint(request, checkpoints):
    return checkpoints[request.param]


@pytest.fixture(scope="session")
def reference(checkpoint):
    return Reference(checkpoint)


def tiny_engine(folder):
    engine = SmartSight(
        folder, device="cpu", num_frames=8, max_new_tokens=24, seed=0, selection="tac"
    )
    engine.cache.clear()
    return engine


@pytest.fixture
def family_engine(checkpoint):
    """A tiny engine of each family in turn."""
    return tiny_engine(checkpoint)


@pytest.fixture
def engine(checkpoints):
    """One tiny engine, for what does not depend on the family."""
    return tiny_engine(checkpoints["qwen"])


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return clips.write(tmp_path_factory.mktemp("clip") / "clip.avi", clips.scenes())


@pytest.fixture(scope="session")
def ball_clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("ball") / "clip.mp4"
    runpy.run_path(ROOT / "examples/make_clip.py")["write_clip"](path)
    return path
