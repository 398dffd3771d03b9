import io
import json

import pytest

from smartsight import Options, Video
from smartsight_integrations.cli import main


@pytest.fixture
def ask(checkpoints, capsys):
    def run(video, *flags):
        model = ["--model", str(checkpoints["qwen"]), "--seed", "0", "--max-new-tokens", "24"]
        model += ["--device", "cpu", "--selection", "tac"]
        capsys.readouterr()
        return main(["ask", str(video), "What?", *model, *flags]), *capsys.readouterr()

    return run


def test_it_prints_the_answer_and_scores_with_progress_apart(ask, engine, clip):
    status, out, err = ask(clip)
    answer = engine.ask(clip, "What?")

    assert status == 0
    assert out.startswith(f"{answer.text}\n\nConfidence: {answer.confidence:.2f}")
    assert f"TAC: {answer.tac.score:.2f}" in out
    assert "Loading" in err
    assert "Sampling candidates" in err


def test_json_is_one_object_and_flags_reach_the_engine(ask, engine, clip):
    flags = "--json --quiet --start-s 1 --end-s 3.5 --no-early-stop --temperature 1 --stop zz"
    status, out, err = ask(clip, *flags.split())
    video = Video(clip, start_s=1, end_s=3.5)
    answer = engine.ask(video, "What?", early_stop=False, temperature=1, stop="zz")
    assert status == 0
    assert json.loads(out) == {"text": answer.text, **answer.metadata()}
    assert err == ""


def test_a_rejected_answer_exits_with_3(ask, clip):
    status, out, err = ask(clip, "--min-confidence", "1")
    assert (status, out) == (3, "")
    assert "below min_confidence=1" in err
    status, out, _ = ask(clip, "--min-confidence", "1", "--on-low-confidence", "flag", "--json")
    assert (status, json.loads(out)["accepted"]) == (3, False)


@pytest.mark.parametrize(
    ("flags", "cause"), [([], "missing.mp4"), (["--num-frames", "many"], "num_frames='many'")]
)
def test_bad_input_is_one_line_before_the_model_loads(ask, flags, cause):
    status, out, err = ask("missing.mp4", *flags)
    assert status == 1
    assert out == ""
    assert err.count("\n") == 1
    assert cause in err


def test_help_lists_every_option(capsys):
    with pytest.raises(SystemExit):
        main(["ask", "--help"])
    shown = capsys.readouterr().out
    assert all(f"--{name.replace('_', '-')}" in shown for name in Options.model_fields)


def test_an_answer_survives_a_console_without_its_characters(ask, clip, says, monkeypatch):
    says("Café")
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert ask(clip)[0] == 0
    assert console.buffer.getvalue().startswith(rb"Caf\xe9")
