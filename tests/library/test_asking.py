"""`Library.ask`, `stream` and `aask` take the same options and give the same answer."""

import asyncio
from pathlib import Path

import pytest

from helpers.checks import assert_same_answer
from helpers.colours import write_colours
from helpers.marks import under_both_selections
from smartsight import InputError, Library, Message, Video
from smartsight.confidence.gate import NOT_FOUND
from smartsight_integrations.llama_index import SmartSightLLM, VideoLibrary

RED = "What is red here?"
ROUTES = {
    "ask": lambda library, *given, **options: library.ask(*given, **options),
    "aask": lambda library, *given, **options: asyncio.run(library.aask(*given, **options)),
    "stream": lambda library, *given, **options: list(library.stream(*given, **options))[-1],
}


@pytest.fixture
def library(tmp_path, colours):
    """It has one red video in three segments, and one blue video."""
    library = Library(tmp_path / "store", max_segment_s=2)
    library.add(write_colours(tmp_path / "red.avi", red=6))
    library.add(write_colours(tmp_path / "blue.avi", blue=2))
    return library


@pytest.fixture(params=ROUTES)
def ask(request, library, engine):
    return lambda question, **options: ROUTES[request.param](library, question, engine, **options)


def place(cited):
    segment = cited.source.segment
    return Path(segment.file_path).name, segment.start_s, segment.end_s


@under_both_selections
def test_neighbouring_hits_are_answered_as_one_range(ask, engine, tmp_path):
    cited = ask(RED)
    assert place(cited) == ("red.avi", 0, 6)
    assert_same_answer(cited.answer, engine.ask(tmp_path / "red.avi", RED))


def test_where_limits_the_range(ask):
    assert place(ask(RED, where=lambda segment: segment.start_s >= 2)) == ("red.avi", 2, 6)


def test_where_can_leave_nothing_relevant(ask):
    cited = ask(RED, where=lambda segment: segment.file_path.endswith("blue.avi"))
    assert cited.source is None
    assert cited.answer.text == NOT_FOUND


def test_similarity_top_k_limits_the_hits(ask):
    assert len(ask(RED, similarity_top_k=1).source.hits) == 1


def test_the_system_prompt_reaches_the_model(ask, engine, tmp_path):
    messages = [Message("system", "Be brief."), Message("user", [Video(tmp_path / "red.avi"), RED])]
    answer = ask(RED, system_prompt="Be brief.").answer
    wanted = engine.chat(messages)
    assert answer.usage.input_tokens == wanted.usage.input_tokens
    assert_same_answer(answer, wanted)


@pytest.mark.parametrize("name", ["similarity_top_k", "no_such_option"])
def test_a_bad_option_is_named(ask, name):
    with pytest.raises(InputError, match=name):
        ask(RED, **{name: 0})


@under_both_selections
def test_a_stream_gives_the_range_and_then_the_text_in_pieces(library, engine):
    source, *pieces, cited = library.stream(RED, engine, vav_ratio=1e6, vav_window=2)
    assert source == cited.source
    assert len(pieces) > 1
    assert "".join(pieces) == cited.answer.text


def test_a_misspelt_option_is_named_though_nothing_is_relevant(ask):
    with pytest.raises(InputError, match="min_relevence"):
        ask(RED, where=lambda _: False, min_relevence=0)


def test_a_models_name_is_not_an_engine(library):
    with pytest.raises(InputError, match="engine must be"):
        library.ask(RED, "acme/model")


def test_where_has_to_be_a_function(library):
    with pytest.raises(InputError, match="where must be"):
        library.search(RED, where="red")


def test_a_query_engine_takes_where(tmp_path, library, engine):
    same = VideoLibrary(tmp_path / "store", llm=SmartSightLLM(engine=engine))
    response = same.as_query_engine(where=lambda segment: segment.start_s >= 2).query(RED)
    assert response.metadata["smartsight"]["citations"][0]["start_s"] == 2
