"""The documentation's examples run as they stand, on the default model."""

import re
import shutil

import pytest

from conftest import ROOT
from smartsight import SmartSight
from smartsight.options import IndexOptions, LoadOptions, Options, SourceOptions

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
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


@pytest.mark.parametrize(
    ("page", "groups"),
    [("engine", (Options, LoadOptions)), ("library", (IndexOptions, SourceOptions))],
)
def test_every_option_is_documented(page, groups):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert [
        name for group in groups for name in group.model_fields if f"`{name}`" not in text
    ] == []


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in PAGES:
        for name, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            assert not anchor or anchor in anchors(target), (page.name, name, anchor)
