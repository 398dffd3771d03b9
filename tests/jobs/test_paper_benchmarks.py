"""The paper's four benchmarks, from small files in their formats."""

import json
from threading import Event

import pyarrow.parquet
import pytest
import spacy

from smartsight import InputError, ModelError, SmartSight, Video
from smartsight.jobs.engines import LazyEngine
from smartsight.jobs.evaluation import grading
from smartsight.jobs.evaluation.asking import Plan, ask
from smartsight.jobs.evaluation.paper import read_benchmark

MME = {
    "videoID": "v",
    "duration": "long",
    "question": "Which?",
    "options": ["A. x", "B. y"],
    "answer": "B",
}


def save(path, content):
    path.write_text(json.dumps(content) + "\n")
    return path


@pytest.fixture
def small_embedder(monkeypatch):
    """Loads a small embedding model in place of the benchmark's large one."""

    load = grading.load_sentence_encoder

    def load_small_model(_, *arguments, **options):
        return load("sentence-transformers/all-MiniLM-L6-v2", *arguments, **options)

    monkeypatch.setattr(grading, "load_sentence_encoder", load_small_model)


def test_vript_hal_counts_lemmas_of_nouns_and_verbs(tmp_path, small_embedder):
    tagger = spacy.blank("en")
    ruler = tagger.add_pipe("attribute_ruler")
    for word, tag in {
        "cats": "NOUN",
        "cat": "NOUN",
        "runs": "VERB",
        "gets": "VERB",
        "moons": "NOUN",
    }.items():
        ruler.add([[{"LOWER": word}]], {"POS": tag, "LEMMA": word.rstrip("s")})
    tagger.to_disk(tmp_path / "tagger")
    row = {"clip_id": "a", "content": ["A cat.", "The big cat runs."]}
    [item] = read_benchmark("vript-hal", save(tmp_path / "HAL.jsonl", row), tmp_path)
    grade = grading.Grader(item, str(tmp_path / "tagger")).grade("Small cats. A cat gets moons.")
    assert item.video == str(tmp_path / "a.mp4")
    assert grade.precision == 0.5
    assert grade.recall == 0.5
    with pytest.raises(ModelError, match="spacy download missing"):
        grading.Grader(item, "missing")


def test_event_hallusion(tmp_path):
    (tmp_path / "interleave").mkdir()
    for split, answer in (("entire", "Yes."), ("mix", "No.")):
        rows = [{"id": "a", "questions": [{"question": "Is it?", "answer": answer}]}]
        save(tmp_path / f"{split}_questions.json", rows)
    items = read_benchmark("event-hallusion", tmp_path, tmp_path)
    assert [(item.task, item.truth, item.video) for item in items] == [
        ("entire", 1, str(tmp_path / "entire/a.mp4")),
        ("mix", 0, str(tmp_path / "interleave/a.mp4")),
    ]


def test_video_mme_reads_parquet_and_json(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist([MME]), tmp_path / "test.parquet")
    [item] = read_benchmark("video-mme", tmp_path / "test.parquet", tmp_path)
    assert item.task == "long"
    assert item.choices == ("x", "y")
    assert item.truth == 1
    assert read_benchmark("video-mme", save(tmp_path / "test.json", [MME]), tmp_path) == [item]
    with pytest.raises(InputError, match="not in vript-hal's format"):
        read_benchmark("vript-hal", tmp_path / "test.json", tmp_path)


def test_video_mmmu_reasons_and_shows_the_last_frame(
    tmp_path, clip, checkpoints, profile, says, monkeypatch
):
    (tmp_path / "Art").mkdir()
    (tmp_path / "Art/a.mp4").write_bytes(clip.read_bytes())
    row = {"id": "a", "question": "Which?", "options": ["x", "y", "z"], "answer": "C"}
    save(tmp_path / "adaptation_video.json", {"Adaptation": {"0": row}})
    [item] = read_benchmark("video-mmmu", tmp_path, tmp_path)
    engine, asked = SmartSight(checkpoints["qwen"], num_frames=2, **profile()), []
    chat = engine.chat
    monkeypatch.setattr(engine, "chat", lambda m, **o: asked.extend(m[0].parts) or chat(m, **o))
    says("Hm. Answer: C")
    record = ask(
        LazyEngine(engine),
        Video(item.video),
        item,
        Event(),
        Plan(compare=False, chain_of_thought=True),
    )
    assert record.task == "Adaptation"
    assert record.kind == "choice"
    assert record.grade.right is True
    video, picture, prompt = asked
    assert (picture.pixels == video.sample(8).pixels[-1]).all()
    assert "C. z\nThink it through" in prompt
