"""Marks that several test files use."""

import sys
from shutil import which

import pytest

under_both_selections = pytest.mark.parametrize("engine_selection", ["tac", "auto"])
here_and_on_a_server = pytest.mark.usefixtures("engine_place")
only_here = pytest.mark.parametrize("engine_place", ["here"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")
needs_ffmpeg = pytest.mark.skipif(not which("ffmpeg"), reason="needs the ffmpeg command")
