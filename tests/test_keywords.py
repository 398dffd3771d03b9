"""The typed keyword arguments are generated from the options."""

import runpy

from conftest import ROOT


def test_the_keywords_are_what_their_tool_writes():
    wanted = runpy.run_path(ROOT / "tools/write_keywords.py")["source"]()
    written = (ROOT / "core/smartsight/keywords.py").read_text("utf-8")
    assert written == wanted, "Run tools/write_keywords.py."
