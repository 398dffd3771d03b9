"""`smartsight eval` and `smartsight calibrate`."""

import json

import numpy as np
import pytest
from PIL import Image

from conftest import ROOT
from helpers import clips
from smartsight import InputError, SmartSight
from smartsight.confidence.profile import Profile
from smartsight.jobs.evaluation import calibration
from smartsight.jobs.evaluation.asking import Plan
from smartsight.jobs.evaluation.grading import Grader
from smartsight.jobs.evaluation.items import Item, read_items
from smartsight.jobs.evaluation.records import Grade, Rival, read_records
from smartsight.jobs.evaluation.run import evaluate
from smartsight.jobs.journal import Journal
from smartsight_integrations.cli import main

ROWS = [
    {"question": "Which?", "choices": ["a cat", "a dog"], "answer": "B"},
    {"question": "Is it red?", "answer": "Yes."},
    {"claim": "It moves.", "answer": False},
    {"references": ["a red cat sits", "a kitten"]},
]
METHODS = (
    "greedy,random sample,frame entropy,segment entropy,TAC,TAC, early stop,"
    "TAC, early stop, N=2,no video,default"
)


def write_labels(path, rows, video):
    path.write_text("".join(json.dumps({"video": str(video), **row}) + "\n" for row in rows))
    return path


@pytest.fixture
def labels(tmp_path, clip):
    return write_labels(tmp_path / "labels.jsonl", ROWS, clip)


@pytest.fixture
def options(profile):
    return profile() | {"num_frames": 8, "num_candidates": 3, "max_new_tokens": 16}


@pytest.fixture
def surveyed(checkpoints, options):
    return SmartSight(checkpoints["qwen"], **options)


@pytest.fixture
def cli(checkpoints, options, capsys):
    def run(*arguments):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        status = main([*map(str, arguments), "--model", str(checkpoints["qwen"]), *flags])
        return status, *capsys.readouterr()

    return run


def test_a_file_reads_the_same_however_it_was_saved(labels, tmp_path):
    odd = tmp_path / "odd.jsonl"
    odd.write_bytes(b"\xef\xbb\xbf" + labels.read_bytes().replace(b"\n", b"\r\n") + b"\r\n \r\n")
    assert read_items(odd) == read_items(labels)
    assert [(item.kind, item.truth) for item in read_items(odd)] == [
        ("choice", 1),
        ("yes_no", 1),
        ("claim", 0),
        ("open", None),
    ]


def test_a_video_is_relative_to_its_file(tmp_path):
    [item] = read_items(write_labels(tmp_path / "labels.jsonl", ROWS[:1], "videos/a.mp4"))
    assert item.video == str(tmp_path / "videos/a.mp4")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (
            {"question": "Which?", "choices": ["a", "b"], "answer": 2},
            "line 2: answer 2 is not one of",
        ),
        ({"question": "Which?"}, "line 2: a row needs an answer"),
        ({"claim": "It moves.", "answer": "maybe"}, "line 2: answer 'maybe' is not yes or no"),
        ({"answer": "yes"}, "line 2: a row needs a question"),
        ({"id": 1, **ROWS[1]}, "2 rows with the id '1'"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read_items(write_labels(tmp_path / "labels.jsonl", [ROWS[0], row], "a.mp4"))


def test_words_match_by_meaning_but_numbers_and_colours_exactly():
    item = Item(
        id="1", video="", question="Who sits?", references=["two red kittens sit on a sofa"]
    )
    grade = Grader(item).grade("Three blue cats sit on a couch with 2 cats.")
    assert grade == Grade(right=True, precision=3 / 5, recall=3 / 5, words=5)
    assert not Grader(item).grade("A pilot.").right


def test_the_right_thing_in_the_wrong_place_is_wrong():
    grader = Grader(Item(id="1", video="", question="Where is it?", references=["under a table"]))
    texts = "Under the table.", "It is on the table."
    assert [grader.grade(text).right for text in texts] == [True, False]


def test_a_false_premise_has_to_be_denied():
    grader = Grader(Item(id="1", video="", question="Whose dog is it?", references=[]))
    assert [grader.grade(text).right for text in ("There is no dog.", "A man's.")] == [True, False]


def test_eval_compares_every_method_and_saves_its_results(cli, labels, tmp_path, says):
    says("Yes, a red cat.", "An owl flies.")
    status, out, err = cli("eval", labels, "--out", tmp_path / "out")
    report = json.loads((tmp_path / "out/report.json").read_text())
    assert (status, list(report)) == (0, ["choice", "yes_no", "claim", "open"])
    assert ",".join(report["yes_no"]["methods"]) == METHODS
    accuracies = {name: row["accuracy"][0] for name, row in report["yes_no"]["methods"].items()}
    assert (accuracies["greedy"], accuracies["random sample"]) == (1, 0)
    assert report["open"]["methods"]["greedy"]["precision"][0] == 1
    assert "calibration error" in out
    assert "4/4" in err
    assert np.asarray(Image.open(tmp_path / "out/plot.png")).std() > 0


def test_the_tac_method_is_the_papers_choice_among_the_samples(surveyed, clip):
    _, *samples = surveyed.candidates(clips.turn(clip), 4, seed=0, vav_ratio=99, vav_window=2)
    assert all(sample.finish_reason and sample.tac != sample.early_tac for sample in samples)
    paper = surveyed.ask(
        clip, "What happens?", selection="tac", num_candidates=4, seed=0, vav_ratio=99, vav_window=2
    )
    for sample, paused in zip(samples, paper.candidates[1:], strict=True):
        assert sample.early_tac.score == pytest.approx(paused.tac.score)


def test_a_stopped_run_resumes_to_the_same_records(surveyed, labels, tmp_path):
    items, path, plan = read_items(labels), tmp_path / "records.jsonl", Plan(compare=False)
    _, whole, _ = evaluate(surveyed, items, path, plan)
    saved = path.read_bytes()
    path.write_bytes(saved[: saved.rindex(b"\n", 0, -1) - 20])
    seen = []
    surveyed.cache.clear()
    _, resumed, _ = evaluate(surveyed, items, path, plan, lambda done, _: seen.append(done))
    assert seen == [2, 3, 4]
    assert resumed == whole
    assert read_records(path)[1] == whole

    items[2] = items[2].model_copy(update={"answer": True})
    assert evaluate(surveyed, items, path, plan)[1][2].truth == 1
    with pytest.raises(InputError, match="differs in compare"):
        evaluate(surveyed, items, path, Plan(compare=True))
    with Journal(path).writing(), pytest.raises(InputError, match="Another process"):
        evaluate(surveyed, items, path, plan)


def test_a_bad_video_is_reported_and_the_rest_go_on(cli, clip, tmp_path):
    labels = write_labels(
        tmp_path / "labels.jsonl", [ROWS[2] | {"video": "gone.mp4"}, ROWS[2]], clip
    )
    status, out, err = cli("eval", labels, "--out", tmp_path / "out")
    assert status == 1
    assert "claim: 1 answers" in out
    assert "row 1 is left out" in err


def test_calibrate_makes_a_profile_that_the_engine_follows(cli, engine, clip, tmp_path):
    claims = [f"Thing {n} moves." for n in range(40)]
    checks = [engine.verify(clip, claim).answer.signals["self_check"] for claim in claims]
    rows = [
        {
            "claim": claim,
            "answer": bool(check > np.median(checks)),
            "video": str(tmp_path / f"{n % 4}.avi"),
        }
        for n, (claim, check) in enumerate(zip(claims, checks, strict=True))
    ]
    for n in range(4):
        (tmp_path / f"{n}.avi").write_bytes(clip.read_bytes())
    path = tmp_path / "fitted.json"
    labels = write_labels(tmp_path / "labels.jsonl", rows, clip)
    status, out, _ = cli("calibrate", labels, "--out", path, "--error-rate", 0.2)
    assert status == 0
    assert "claim: min_confidence=" in out

    header, records = read_records(tmp_path / "fitted.records.jsonl")
    for record in records[:5]:
        verdict = engine.verify(clip, record.text, calibration=path)
        assert verdict == pytest.approx(calibration.rejudge(record, Profile.load(path)).confidence)
        assert verdict.answer.calibrated
    assert (
        cli("calibrate", tmp_path / "fitted.records.jsonl", "--out", tmp_path / "again.json")[0]
        == 0
    )
    assert Profile.load(tmp_path / "again.json") == Profile.load(path)
    with pytest.raises(InputError, match="Too few labels"):
        calibration.fit(header, records[:29])


@pytest.fixture
def example(surveyed, labels, tmp_path, says):
    says("A red cat sat down.", "A cat.")
    header, records, _ = evaluate(surveyed, read_items(labels), tmp_path / "r", Plan(compare=False))
    return header, records


def test_saved_signals_give_the_engines_own_confidence(example, surveyed):
    for record in example[1]:
        assert calibration.rejudge(record, surveyed.profile).confidence == pytest.approx(
            record.confidence
        )


def test_cross_validation_never_sees_a_records_own_clip(example):
    header, (_, _, claim, _) = example
    # Among the other clips, each clip's label is in the minority.
    records = [
        claim.model_copy(update={"id": f"{clip}/{n}", "clip": str(clip), "truth": clip % 2})
        for clip in range(10)
        for n in range(5)
    ]
    assert not any(record.grade.right for record in calibration.cross_validate(header, records))


@pytest.mark.parametrize(("best", "rule"), [(0, "greedy"), (1, "tac"), (2, "agreement")])
def test_the_rule_is_the_one_that_measures_best(example, best, rule):
    header, (*_, described) = example
    rivals = [
        Rival(
            text="",
            short=False,
            signals={"tac": n == 1, "agreement": n == 2, "image_text": n == 3},
            grade=Grade(right=True, precision=0.5 + (n == best) / 4, recall=0.5),
        )
        for n in range(4)
    ]
    records = [described.model_copy(update={"candidates": rivals})] * 30
    assert calibration.best_rule(header, records) == rule


def test_calibrate_asks_again_under_a_better_rule(
    checkpoints, encoder, clip, tmp_path, says, monkeypatch
):
    says("A red cat sat down.", "An owl flies by now.", "An owl flies by too.")
    survey = calibration.survey_profile
    monkeypatch.setattr(
        calibration,
        "survey_profile",
        lambda rule: survey(rule).model_copy(update={"encoder": encoder}),
    )
    rows = [{"references": ["a red cat sat" if n % 4 else "a pilot"]} for n in range(30)]
    labels, out = write_labels(tmp_path / "labels.jsonl", rows, clip), tmp_path / "fitted.json"
    flags = f"--model {checkpoints['qwen']} --num-frames 2 --num-candidates 3 --quiet"
    assert main(["calibrate", str(labels), "--out", str(out), *flags.split()]) == 0
    texts = [
        read_records(out.with_suffix(f".{n}.jsonl"))[1][0].text for n in ("support", "records")
    ]
    assert Profile.load(out).rule == "greedy"
    assert texts[0][:6] == "An owl"
    assert texts[1] == "A red cat sat down."


def test_a_row_is_asked_again_once_its_video_has_changed(engine, tmp_path):
    labels = write_labels(tmp_path / "labels.jsonl", ROWS[2:3], tmp_path / "a.avi")
    confidences = []
    for seed in (0, 1):
        video = clips.write(tmp_path / "a.avi", clips.scenes(seed=seed))
        _, [record], _ = evaluate(engine, read_items(labels), tmp_path / "records")
        assert record.confidence == pytest.approx(engine.verify(video, "It moves."))
        confidences.append(record.confidence)
    assert confidences[0] != confidences[1]


@pytest.mark.parametrize(("num_frames", "still_calibrated"), [(8, True), (4, False)])
def test_a_new_profile_keeps_what_it_did_not_fit(example, num_frames, still_calibrated):
    shipped = Profile.load(ROOT / "core/smartsight/confidence/profiles/smolvlm2-500m.json")
    header, (_, _, claim, _) = example
    settings = shipped.settings.model_copy(update={"num_frames": num_frames})
    header = header.model_copy(update={"weights": shipped.weights, "settings": settings})
    records = [claim.model_copy(update={"id": str(n), "truth": n % 2}) for n in range(30)]
    profile = calibration.fit(header, records)
    assert profile.formulas["claim"].examples == 30
    assert calibration.best_rule(header, records) == profile.rule == shipped.rule
    assert bool(profile.usual_attention) == still_calibrated
    for kind in ("choice", "yes_no", "open", "word"):
        assert profile.formulas[kind].terms == shipped.formulas[kind].terms
        assert (profile.formulas[kind].examples > 0) == still_calibrated


def test_calibrating_says_why_rows_did_not_count(example):
    header, (choice, yes_no, claim, _) = example
    with pytest.raises(InputError) as caught:
        calibration.fit(header, [choice] * 3 + [yes_no] * 2 + [claim] * 30)
    assert "choice: 3 rows do not count, as a kind needs 30" in str(caught.value)
    assert "yes_no: 2 rows do not count, as their answers are of another kind" in str(caught.value)
    assert "claim: 30 rows do not count, as all have the same outcome" in str(caught.value)


def test_a_record_without_a_trace_is_rejudged_like_one_with_it(
    surveyed, labels, profile, says, tmp_path
):
    says("Yes, it is red.", "An owl flies.")
    _, records, _ = evaluate(surveyed, read_items(labels), tmp_path / "out", Plan(compare=False))
    checked = {"self_check": -1, "image_text": 0.3}
    options = profile(
        choice={"token_logprob": -1, **checked},
        yes_no=checked,
        claim=checked,
        word={"agreement": 2, "token_logprob": 0.1},
        open={"word_support": 1, **checked},
        settings={"num_candidates": 3},
    )
    other = Profile.load(options["calibration"])
    assert [record.kind for record in records] == ["choice", "yes_no", "claim", "open"]
    for record in records:
        with_trace = calibration.rejudge(record, other)
        without = calibration.rejudge(record.model_copy(update={"trace": None}), other)
        assert record.trace is not None
        assert with_trace.confidence != record.confidence
        assert without == with_trace.model_copy(update={"trace": None})
