import json
import shutil
import signal
import subprocess
import sys
import threading

import pytest
from safetensors.torch import load_file, save_file

from conftest import ROOT
from helpers import clips
from helpers.checks import nearly
from helpers.marks import under_both_selections
from smartsight import InputError, SmartSight, run_batch
from smartsight.confidence.gate import REFUSAL
from smartsight.media.reader import open_reader
from smartsight_integrations.cli import main


@pytest.fixture
def rows(tmp_path):
    for number in range(3):
        clips.write(tmp_path / f"{number}.avi", clips.scenes(seed=number))
    return [{"id": n, "video": f"{n % 3}.avi", "question": f"Question {n}?"} for n in range(6)]


@pytest.fixture
def run(tmp_path, engine):
    def write_and_run(rows, out="out.jsonl", **options):
        lines = (row if isinstance(row, str) else json.dumps(row) for row in rows)
        (tmp_path / "list.jsonl").write_text("\n".join(lines), "utf-8")
        results = run_batch(tmp_path / "list.jsonl", tmp_path / out, engine, **options)
        assert read(tmp_path / out)[: len(results)] == results
        return results

    return write_and_run


@pytest.fixture
def asked(monkeypatch):
    real, seen = SmartSight.ask, []
    monkeypatch.setattr(
        SmartSight, "ask", lambda s, v, q, **o: seen.append(q) or real(s, v, q, **o)
    )
    return seen


def read(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


@under_both_selections
def test_a_result_is_the_engines_answer_whatever_the_order(run, rows, engine, tmp_path):
    results = run(rows)
    assert run(rows[::-1], "reversed.jsonl") == nearly(results[::-1])
    assert len({result["seed"] for result in results}) == 6
    answer = engine.ask(tmp_path / "1.avi", "Question 4?", seed=results[4]["seed"])
    wanted = {"id": 4, "text": answer.text, **answer.metadata()}
    assert {key: results[4][key] for key in wanted} == nearly(wanted)


def test_each_video_is_read_once_and_the_next_while_the_model_works(run, rows, monkeypatch, asked):
    reads, second_is_read = [], threading.Event()

    def opened(path, *arguments):
        reads.append(path.name)
        if len(reads) == 2:
            second_is_read.set()
        return open_reader(path, *arguments)

    def after_the_first_answer(done, _):
        assert done != 1 or second_is_read.wait(30)

    monkeypatch.setattr("smartsight.media.video.open_reader", opened)
    run(rows, on_progress=after_the_first_answer)
    assert reads == ["0.avi", "1.avi", "2.avi"]
    assert asked == [f"Question {n}?" for n in (0, 3, 1, 4, 2, 5)]


def test_a_bad_row_gets_its_error_and_the_rest_go_on(run, rows):
    bad = [
        "{not json",
        {"id": "a", "video": "0.avi"},
        {"id": "b", "video": "missing.mp4", "question": "What?"},
        {"id": "c", "video": "0.avi", "question": "What?", "start_s": 99},
        {"id": "d", "video": "0.avi", "question": "word " * 9000},
        {"id": "a", "video": "0.avi", "question": "Again?"},
        [1],
    ]
    *failed, good = run([*bad, rows[0] | {"choices": ["x", "y"], "note": "extra"}])
    assert [result["id"] for result in failed] == ["line 1", *"abcd", "line 6", "line 7"]
    causes = (
        "line 1: Invalid JSON",
        "line 2: question",
        "missing.mp4",
        "4.00 s",
        "context",
        "taken",
        "object",
    )
    assert all(
        cause in r["error"] and "text" not in r for r, cause in zip(failed, causes, strict=True)
    )
    assert good["text"] in ("x", "y")


@under_both_selections
def test_a_rejection_is_a_result_without_the_text(run, rows):
    [result] = run(rows[:1], min_confidence=1)
    assert (result["text"], result["accepted"]) == (REFUSAL, False)


def test_a_later_run_asks_only_new_edited_and_failed_rows(run, rows, tmp_path, asked):
    run([*rows[:3], rows[3] | {"video": "late.avi"}])
    shutil.copy(tmp_path / "0.avi", tmp_path / "late.avi")
    asked.clear()
    run([rows[1], rows[2] | {"question": "Edited?"}, rows[3] | {"video": "late.avi"}, rows[4]])
    assert sorted(asked) == ["Edited?", "Question 3?", "Question 4?"]
    assert [r["id"] for r in read(tmp_path / "out.jsonl") if "text" in r] == [1, 2, 3, 4, 0]
    asked.clear()
    (tmp_path / "0.avi").unlink()
    clips.write(tmp_path / "1.avi", clips.scenes(seed=9))
    assert all("text" in result for result in run(rows[:2]))
    assert asked == ["Question 1?"]


@pytest.mark.parametrize("count", [1, 2])
def test_a_file_that_holds_something_else_is_left_alone(run, rows, tmp_path, count):
    with pytest.raises(InputError, match="other than batch results"):
        run(rows[:count], "list.jsonl")
    assert read(tmp_path / "list.jsonl") == rows[:count]
    results = run(rows[:count])
    with pytest.raises(InputError, match="other options"):
        run(rows, num_frames=2)
    assert read(tmp_path / "out.jsonl") == results


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_list_reads_the_same_however_it_was_saved(run, rows, tmp_path, engine, encoding):
    text = "\r\n\r\n".join(json.dumps(row) for row in rows[:2])
    (tmp_path / "saved.jsonl").write_bytes(f"\r\n{text}\r\n \r\n".encode(encoding))
    assert run_batch(tmp_path / "saved.jsonl", tmp_path / "a", engine) == run(rows[:2])


def test_results_of_format_1_resume_without_a_model(tmp_path):
    shutil.copy(ROOT / "tests/formats/batch-1.jsonl", out := tmp_path / "out.jsonl")
    saved, row = read(out), {"id": 1, "video": "a.mp4", "question": "What?"}
    assert run_batch([row], out, "some/model", num_frames=4) == saved


@pytest.mark.usefixtures("real_text_models")  # as the other process has
def test_the_command_resumes_after_a_kill(run, rows, tmp_path, checkpoints, capsys, asked):
    wanted, out = run(rows, "whole.jsonl"), tmp_path / "out.jsonl"
    arguments = ["batch", str(tmp_path / "list.jsonl"), "--out", str(out), "--device", "cpu"]
    arguments += ["--model", str(checkpoints["qwen"]), "--seed", "0", "--selection", "tac"]
    arguments += ["--num-frames", "8", "--max-new-tokens", "24"]
    code = """
import itertools, os, sys
from smartsight.media.reader import open_reader
from smartsight_integrations.cli import main
rows = itertools.count(1)
die = lambda file: (os.write(file, b'{"id": 4, "te'), os.kill(os.getpid(), 9))
os.fsync = lambda file: next(rows) == 3 and die(file)
main(sys.argv[1:])
"""
    assert subprocess.run([sys.executable, "-c", code, *arguments]).returncode == -signal.SIGKILL
    asked.clear()
    assert main(arguments) == 0
    assert (read(out), len(asked)) == (nearly(wanted), 3)
    printed, progress = capsys.readouterr()
    assert "6 answered, 0 failed" in printed
    assert "Asking: 6/6" in progress


def test_answers_from_other_weights_in_the_same_folder_are_refused(checkpoints, clip, tmp_path):
    folder = shutil.copytree(checkpoints["qwen"], tmp_path / "model")
    still_in_use = SmartSight(folder)
    rows = [{"id": 1, "video": clip, "question": "What?"}]
    saved = run_batch(rows, tmp_path / "out", folder, max_new_tokens=2)
    assert saved[0]["batch"]["weights"] == still_in_use.fingerprint
    weights = load_file(folder / "model.safetensors")
    (folder / "model.safetensors").unlink()
    save_file({name: 1.1 * value for name, value in weights.items()}, folder / "model.safetensors")
    with pytest.raises(InputError, match="other weights"):
        run_batch(rows, tmp_path / "out", folder, max_new_tokens=2)
    assert read(tmp_path / "out") == saved
