"""The documentation's examples run as they stand, on the default model."""

import re
import shutil

import pytest

from conftest import ROOT
from smartsight import SmartSight
from smartsight.options import LoadOptions, Options

EXAMPLES = {
    f"{page.name}-{number}": code
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
}


@pytest.fixture(scope="module")
def loaded_once():
    return SmartSight()


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, loaded_once, ball_clip, tmp_path, monkeypatch, capsys):
    (tmp_path / "build").mkdir()
    shutil.copy(ball_clip, tmp_path / "build/clip.mp4")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("secrets.randbits", lambda _: 0)  # the examples that give no seed
    exec(EXAMPLES[name], {})
    assert re.search(r"\bred\b", capsys.readouterr().out, re.I)


def test_every_option_is_documented():
    page = (ROOT / "docs/engine.md").read_text("utf-8")
    assert [
        n for n in (*Options.model_fields, *LoadOptions.model_fields) if f"`{n}`" not in page
    ] == []
