"""Marks that several test files use."""

import sys

import pytest

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits and devices")
