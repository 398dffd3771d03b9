"""A library's speech and screen text, and answers from several ranges."""

import pytest

from helpers import long_clips
from helpers.colours import write_colours
from smartsight import Library
from smartsight.confidence.gate import NOT_FOUND
from smartsight.library.search import relevance_of


@pytest.fixture
def library(tmp_path, seeing):
    (folder := tmp_path / "videos").mkdir()
    said = {
        "north": "The northern plant makes tractors.",
        "south": "The southern plant makes boats.",
    }
    for name, line in said.items():
        long_clips.write_subtitles(long_clips.write_room(folder / f"{name}.avi", 8), {2: line})
    long_clips.write_slides(folder / "prices.avi", [["Welcome"], ["A ticket costs 14 euros"]], 6)
    library = Library(tmp_path / "store")
    assert len(library.add(folder).added) == 3
    return library


def names(cited):
    return sorted(source.segment.label.split(".")[0] for source in cited.sources)


def test_speech_and_slides_are_found_by_meaning(library):
    assert library.search("Who builds ships?")[0].segment.text == "The southern plant makes boats."
    best = library.search("What is the price of admission?")[0].segment
    assert (best.screen, best.start_s) == ("A ticket costs 14 euros", 6)


def test_an_answer_cites_each_video_that_it_draws_on(library, seeing, says):
    question = "What do the plants produce?"
    says("The plants make tractors and boats.")
    cited = library.ask(question, seeing, max_new_tokens=60)
    assert names(cited) == ["north", "south"]
    assert {item["file_path"] for item in cited.metadata()["evidence"]} == {
        source.segment.file_path for source in cited.sources
    }
    says("One plant produces tractors.")
    assert names(library.ask(question, seeing, max_new_tokens=60)) == ["north"]


def test_an_answer_that_no_line_supports_is_not_given(library, seeing, says):
    says("The plant has 70 workers.")
    cited = library.ask("How many people work at the northern plant?", seeing, max_new_tokens=40)
    assert (cited.answer.text, cited.sources) == (NOT_FOUND, ())


def test_a_moved_video_keeps_its_meanings(library, tmp_path):
    (tmp_path / "videos").rename(tmp_path / "moved")
    assert len(library.add(tmp_path / "moved").moved) == 3
    assert library.search("What is the price of admission?")[0].relevance > 0.3


@pytest.mark.parametrize("options", [{}, {"min_confidence": 0.9}])
def test_a_sure_no_does_not_beat_a_yes_from_another_clip(
    seeing, tmp_path, says, options, monkeypatch
):
    def margin(probes, _):
        return 2.0 if probes._context.videos[0].thumbnails[..., 1].max() > 50 else -9.0

    monkeypatch.setattr("smartsight.pipeline.probes.ModelProbes.yes_margin", margin)
    write_colours(tmp_path / "plain.avi", red=40)
    frames = long_clips.room(40) + 0
    frames[..., 0], frames[..., 1:] = 220, 0
    frames[:, :20, :20, 1] = 200
    long_clips.clips.write(tmp_path / "marked.avi", frames)
    (library := Library(tmp_path / "store", max_segment_s=60)).add(tmp_path)
    cited = library.ask(
        "Does the red thing have a mark?", seeing, on_low_confidence="flag", **options
    )
    assert (cited.answer.text, names(cited)) == ("Yes.", ["marked"])


def test_a_node_from_elsewhere_is_scored_as_the_library_would(library):
    for query in ("What is the price of admission?", "people queue to pay at a booth"):
        [hit] = library.search(query, 1, where=lambda segment: "ticket" in segment.screen)
        alone = relevance_of(query, hit.segment, library._models)
        assert alone == pytest.approx(hit.relevance, abs=0.05)
