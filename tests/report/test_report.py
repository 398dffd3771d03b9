"""The page, as Chromium shows it."""

import pytest

from helpers import clips
from smartsight import Message
from smartsight_integrations.cli import main

MARKUP = '</title><img src=x onerror="document.title=1"><b>&amp;{{ 7 * 7 }}'


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page, and gives a function that lists the texts of a selector's elements."""

    def open_page(html, width=1200):
        (page := tmp_path / "page.html").write_text(html, "utf-8")
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        browser.get(page.as_uri())
        return lambda css: [element.text for element in browser.find_elements("css selector", css)]

    return open_page


@pytest.mark.parametrize("width", [1200, 340])
def test_the_page_shows_the_whole_answer(engine, clip, says, profile, show, browser, width):
    says("A ball rolls past " + "w" * 60, "A ball stops.")
    options = profile(rule="greedy", word={"agreement": 9, "position": -2}, open={"length": -1})
    answer = engine.ask(clip, "What?", vav_ratio=1e6, max_new_tokens=99, **options)
    texts = show(answer.to_html(), width)
    doubtful = [span.text for span in answer.spans if span.level == "word" and span.doubtful]
    assert (texts(".answer"), texts("mark")) == ([answer.text], doubtful)
    assert 0 < len(doubtful) < 4
    assert texts(".figure") == [f"{answer.confidence:.2f}"]
    assert texts(".driver .number") == [f"{answer.drivers['length']:+.2f}"]
    assert texts("figcaption span") == [f"0:0{time_s:.1f}" for time_s in answer.times_s]
    assert len(texts("figcaption b")) == answer.tac.segments
    assert texts("td.number") == [f"{candidate.tac.score:.2f}" for candidate in answer.candidates]
    assert texts("b.vanishing") == [f"Vanishing point, at token {answer.vav_token}"]
    facts = browser.execute_script(
        """return [document.documentElement.scrollWidth <= innerWidth,
        [...document.images].every(image => image.naturalWidth > 0),
        performance.getEntriesByType("resource").length,
        document.querySelector("polyline.video").points.length]"""
    )
    assert facts == [True, True, 0, len(answer.token_ids)]


@pytest.mark.parametrize("method", ["to_html", "_repr_html_"])
def test_model_output_questions_and_file_names_stay_text(engine, says, show, tmp_path, method):
    says(MARKUP)
    name = MARKUP.replace("/", "") + ".avi"
    answer = engine.ask(clips.write(tmp_path / name, clips.scenes()), MARKUP, max_new_tokens=99)
    texts = show(getattr(answer, method)())
    assert texts("h1") + texts(".answer") + texts("header .note")[:1] == [MARKUP, MARKUP, name]
    assert texts("img:not([src^='data:']), script") == []


def test_every_kind_of_answer_has_a_page(engine, clip, show):
    choice = engine.ask(clip, "Which?", choices=["a ball", "a dog"])
    assert show(choice.to_html())("td + td.number") == [
        f"{a.confidence:.0%}" for a in choice.alternatives
    ]
    assert show(engine.verify(clip, "It rolls.").answer.to_html())(".answer") == ["It rolls."]
    assert show(engine.chat([Message("user", "Hello.")]).to_html())(".figure, table") == []


def test_the_command_writes_the_page_of_a_rejected_answer_too(checkpoints, clip, tmp_path, show):
    flags = "--model", str(checkpoints["qwen"]), "--max-new-tokens", "4", "--min-confidence", "1"
    assert main(["ask", str(clip), *flags, "What?", "--report", str(tmp_path / "why.html")]) == 3
    assert show((tmp_path / "why.html").read_text("utf-8"))(".verdict") == ["Rejected"]
