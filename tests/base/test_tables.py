"""Questions and labels read the same in every form, or the ambiguity is named."""

import json

import pytest

from smartsight import InputError
from smartsight.jobs.evaluation.items import read_items
from smartsight.jobs.rows import read_rows

ROWS = [
    {"id": 1, "video": "a.mp4", "question": "Red, or blue?", "start_s": 1.5},
    {"id": "b", "video": "a.mp4", "question": "Quelle fenêtre est cassée?", "choices": ["1", "2"]},
]
QUESTION = ROWS[1]["question"]
FORMS = {
    "array": json.dumps(ROWS, indent=1),
    "commas": (
        f'id,video,question,start_s,choices\n1,a.mp4,"Red, or blue?",1.5,\nb,a.mp4,{QUESTION},,1|2'
    ),
    "tabs": (
        "ID\tVideo\tQuestion\tStart s\tA\tB\n1.0\ta.mp4\tRed, or blue?\t0:01.5\n"
        f"b\ta.mp4\t{QUESTION}\t\t1\t2"
    ),
    "semicolons and a title": (
        "sep=;\nMy questions;;\n\nid;video;question;start_s;option 1;option 2;\n"
        f"1;a.mp4;Red, or blue?;1,5;;;\n;;;;;;\nb;a.mp4;{QUESTION};;1;2;\n"
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("form", FORMS)
def test_questions_read_the_same_in_every_form(tmp_path, form, encoding):
    (plain := tmp_path / "plain").write_text("\n".join(map(json.dumps, ROWS)))
    (saved := tmp_path / "saved").write_bytes(FORMS[form].replace("\n", "\r\n").encode(encoding))
    assert read_rows(saved) == read_rows(plain)


def test_an_unquoted_comma_is_an_error_and_does_not_shorten_the_question(tmp_path):
    (path := tmp_path / "q.csv").write_text("id,video,question\n1,a.mp4,Red, or blue?")
    [(row, _)] = read_rows(path)
    assert "line 2: it has more cells" in row.error


@pytest.mark.parametrize(
    ("text", "cause"),
    [("id,clip,question\n1,a,b", "a column named video"), ('[\n{"id": 1},\n', "JSON is invalid")],
)
def test_a_file_in_no_known_form_is_refused_whole(tmp_path, text, cause):
    (path := tmp_path / "q").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_rows(path)


def label(tmp_path, **fields):
    (path := tmp_path / "labels").write_text(json.dumps({"video": "a", "question": "Q?", **fields}))
    [item] = read_items(path)
    return item.kind, item.truth


@pytest.mark.parametrize(
    ("fields", "meant"),
    [
        ({"choices": [1, 2, 3], "answer": "2"}, ("choice", 1)),
        ({"choices": [2, 4, 6], "answer": 4}, ("choice", 1)),
        ({"choices": [0, 1, 2], "answer": 2}, ("choice", 2)),
        ({"choices": ["red", "blue"], "answer": 1.0}, ("choice", 1)),
        ({"options": ["red", "blue"], "answer": "B"}, ("choice", 1)),
        ({"Choices": ["red", "blue"], "Answer": "red"}, ("choice", 0)),
        ({"claim": "It moves.", "answer": 0}, ("claim", 0)),
        ({"answer": 3}, ("open", None)),
    ],
)
def test_a_label_is_read_as_it_was_meant(tmp_path, fields, meant):
    assert label(tmp_path, **fields) == meant


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"choices": [1, 2, 3], "answer": 2}, 'choice "2" or the index of "3"'),
        ({"answer": 1}, "may mean yes or the number"),
        ({"candidates": ["red", "blue"], "answer": "B"}, "'candidates' seems to hold the choices"),
    ],
)
def test_an_ambiguous_label_is_named(tmp_path, fields, cause):
    with pytest.raises(InputError, match=f"line 1: .*{cause}"):
        label(tmp_path, **fields)


def test_a_spreadsheets_labels(tmp_path):
    text = "video,question,choices,answer\na,How many?,1|2|3,2\na,Open?,,TRUE\na,Which?,red|blue,B"
    (path := tmp_path / "labels.csv").write_text(text)
    kinds = [(item.kind, item.truth) for item in read_items(path)]
    assert kinds == [("choice", 1), ("yes_no", 1), ("choice", 1)]
