"""Marks that several test files use."""

import sys

import pytest

under_both_selections = pytest.mark.parametrize("engine_selection", ["tac", "auto"])
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")
