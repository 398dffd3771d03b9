"""Tables, words and subtitles as people and their tools write them."""

import json
import sqlite3
import time
from contextlib import closing

import numpy as np
import pytest
from llama_index.core.node_parser import SentenceSplitter

from helpers.colours import write_colours
from smartsight import InputError
from smartsight.jobs.evaluation.items import read_items
from smartsight.jobs.rows import read_rows
from smartsight.library.store import Entry, Store
from smartsight.media.subtitles import Cue, is_telemetry, read_subtitles
from smartsight.timeline.segments import Segment
from smartsight.timeline.terms import query_terms, terms
from smartsight_integrations.llama_index import VideoEmbedding, VideoReader


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (path := tmp_path / "saved").write_text(text, encoding="utf-8")
        return path

    return save


@pytest.fixture
def labelled(saved):
    def read(header, cells):
        [item] = read_items(saved(f"video,question,{header}\na.mp4,Q?,{cells}\n"))
        return item

    return read


@pytest.mark.parametrize(
    ("header", "cells", "truth"),
    [
        ("A,B,C,D", "red,,blue,pink,C", "blue"),
        ("A,B,C,D", "red,,blue,pink,C. blue", "blue"),
        ("A,B,C,D", "red,,blue,pink,2", "blue"),
        ("A,B,C,D", "red,,blue,pink,Pink", "pink"),
        ("A,C,B", "red,blue,green,B", "green"),
        ("A,B,C", "1,2,3,2", "2"),
        ("A,B", "B,A,(A)", "B"),
        ("choice0,choice1,choice2,choice3", "red,,blue,pink,2", "blue"),
        ("option 1,option 2,option 3", "red,green,blue,1", "red"),
        ("option 1,option 2,option 3", "red,green,blue,C", "blue"),
        ("option 10,option 01,option 2", "red,green,blue,A", "green"),
    ],
)
def test_the_header_decides_which_choice_an_answer_names(labelled, header, cells, truth):
    item = labelled(f"{header},answer", cells)
    assert item.choices[item.truth] == truth


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("A,B,C,answer", "red,,blue,B", "a column that has one"),
        ("A,B,D,answer", "red,green,blue,C", "a column that has one"),
        ("option 1,option 2,answer", "red,blue,0", "a column that has one"),
        ("option 1,option 2,answer", "2,3,2", 'choice "2" or the column of "3"'),
        ("a0,a1,a2,answer", "red,green,blue,B", "'a0' seems to hold the choices"),
        ("a0,a1,a2,answer", "red,green,blue,2", "'a0' seems to hold the choices"),
        ("answer", "Y", "lone letter"),
        ("start,end,answer", "1,2,yes", "in seconds as start_s"),
        ("End Time,answer", "0:02,yes", "in seconds as end_s"),
    ],
)
def test_a_row_that_could_be_misread_is_refused(labelled, header, cells, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        labelled(header, cells)


def test_numbered_columns_of_opinions_are_not_taken_for_choices(labelled):
    assert labelled("rater1,rater2,answer", "yes,no,yes").kind == "yes_no"


def test_a_heading_may_have_its_unit_in_brackets(labelled):
    item = labelled("Start (s),end-s,start_frame,answer", "1,2,25,yes")
    assert (item.start_s, item.end_s) == (1, 2)


@pytest.mark.parametrize("written", [list, np.array])
def test_a_list_as_pandas_writes_it_is_a_list(labelled, written):
    texts = ("a dog runs, fast", "a cat's toy")
    cell = str(written(texts)).replace('"', '""')
    assert labelled("references", f'"{cell}"').references == texts


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("rest", ["", "\n2,a,Blue?\n", '\n2,a,"Blue?"\n'])
def test_an_unclosed_quote_is_refused_with_its_line(saved, delimiter, rest):
    text = f'id,video,question\n1,a,"Red?{rest}'.replace(",", delimiter)
    with pytest.raises(InputError, match="line 2: a quote is not closed"):
        read_rows(saved(text))


def test_closed_quotes_keep_their_rows(saved):
    rows = read_rows(saved('id,video,question\n1,a,"Red\nor blue?"\n2,a,"Stop" or go?'))
    assert [row.question for row, _ in rows] == ["Red\nor blue?", "Stop or go?"]


def test_json_takes_the_numbers_and_times_that_a_table_does(saved):
    fields = {"id": 1.0, "video": "a", "question": "Q?", "start_s": np.nan, "end_s": "00:00:02,500"}
    [(row, _)] = read_rows(saved(json.dumps(fields)))
    assert (row.id, row.start_s, row.end_s) == (1, None, 2.5)


@pytest.mark.parametrize(
    "spellings",
    [
        ("Wrocław", "wroclaw"),
        ("Diyarbakır", "Diyarbakir"),  # noqa: RUF001
        ("ışık", "IŞIK"),  # noqa: RUF001
        ("cœur", "coeur"),
        ("Tromsø", "tromso"),
        ("أحمد", "احمد"),
        ("المدرسة", "مدرسة"),
        ("الفيلم", "فيلم"),
        ("$1,200", "1200"),
    ],
)
def test_either_spelling_finds_the_other(spellings):
    for query, said in (spellings, spellings[::-1]):
        assert query_terms(query).keys() == terms(said)


@pytest.mark.parametrize("query", ["東京", "タワー", "東京タワー"])
def test_a_part_of_a_japanese_compound_finds_it(query):
    assert query_terms(query).keys() <= terms("東京タワーでラーメンを食べました")


def test_a_store_with_earlier_terms_finds_plain_spellings(tmp_path):
    store = Store(tmp_path)
    entry = Entry("a.mp4", "", "", 0, "", "", 10, "")
    store.put(entry, [Segment("a.mp4", 0, 1, "Wrocław")], np.ones((1, 4), np.float32))
    with closing(sqlite3.connect(store.path)) as database, database:
        database.execute("UPDATE said SET terms = 'wrocław'")
    store.set_facts(terms="2")
    assert Store(tmp_path).term_counts(query_terms("wroclaw")) == ({"wroclaw": 1}, 1)


def test_a_nul_loses_no_subtitles(saved):
    text = "1\n00:00:00,000 --> 00:00:00,900\nferret\0\n\n2\n00:00:01,000 --> 00:00:02,000\nstoat\n"
    assert [cue.text for cue in read_subtitles(saved(text))] == ["ferret", "stoat"]


@pytest.mark.parametrize(
    "lines",
    [
        ["Score at 10:15 is 2 to 1", "Score at 10:16 is 2 to 2", "Goal by Ronaldo"],
        [f"Score at 10:1{goals} is 2 to {goals}" for goals in range(9)],
        ["10:15, 2-1", "10:16, 2-2", "10:17, 2-3", "Goal by Ronaldo"],
    ],
)
def test_commentary_with_numbers_is_speech(lines):
    assert not is_telemetry([Cue(at, at + 1, line) for at, line in enumerate(lines)])


def test_a_document_has_the_same_hash_when_its_file_is_older(tmp_path, monkeypatch):
    video = write_colours(tmp_path / "a.avi", red=3)
    monkeypatch.setattr(time, "time_ns", lambda: video.stat().st_ctime_ns)
    [fresh] = VideoReader().load_data(video)
    monkeypatch.setattr(time, "time_ns", lambda: video.stat().st_ctime_ns + 10**12)
    [later] = VideoReader().load_data(video)
    assert later.hash == fresh.hash


def test_a_splitter_that_drops_metadata_is_named(tmp_path, colours):
    documents = VideoReader().load_data(write_colours(tmp_path / "a.avi", red=3))
    nodes = SentenceSplitter(include_metadata=False)(documents)
    with pytest.raises(InputError, match="include_metadata=False"):
        VideoEmbedding()(nodes)
