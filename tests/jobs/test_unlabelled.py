"""Fitting a profile from a folder of videos without labels."""

import pytest

from helpers import clips
from smartsight import InputError, Profile, SmartSight, Video
from smartsight.jobs.evaluation import calibration, unlabelled
from smartsight.jobs.evaluation.drawn import drawn_rows
from smartsight.jobs.evaluation.unlabelled import Clip
from smartsight_integrations.cli import main

WHO = "man woman dog horse robot child".split()
WHAT = "cooking singing swimming painting running".split()
WHERE = "kitchen forest stadium garage desert harbour library".split()
CAPTIONS = [f"A {WHO[n % 6]} is {WHAT[n % 5]} in the {WHERE[n % 7]}." for n in range(24)]


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "videos").mkdir()
    for seed in range(22):
        clips.write(folder / f"{seed}.avi", clips.scenes(seed=seed))
    return folder


def test_a_false_claim_is_a_near_miss_or_another_clips_caption():
    captions = {Clip(f"{n}.mp4"): text for n, text in enumerate(CAPTIONS)}
    changed = []
    for row in unlabelled.rows_from(captions):
        own = captions[Clip(row["video"])]
        if "choices" in row:
            assert row["choices"][row["answer"]] == own
        elif row["answer"]:
            assert row["claim"] == own
        else:
            changed.append(sum(a != b for a, b in zip(own.split(), row["claim"].split())))  # noqa: B905
    assert (len(changed), changed.count(1), changed.count(0)) == (24, 18, 0)


def test_clips_that_are_described_alike_give_no_false_claims():
    alike = {Clip(f"{n}.mp4"): f"A man sits in a quiet {WHERE[n % 7]}." for n in range(24)}
    assert list(unlabelled.rows_from(alike)) == []


def test_a_drawn_scene_has_the_colour_of_its_true_claim(tmp_path):
    colours = {"red": (255, 0, 0), "blue": (0, 0, 255), "yellow": (255, 255, 0)}
    checked = 0
    for row in drawn_rows(tmp_path, 18):
        if row["answer"] is True and (wanted := colours.get(row["claim"].split()[1])):
            first = Video(row["video"]).sample(8).pixels[0]
            assert first[160, 80].tolist() == pytest.approx(wanted, abs=12)
            checked += 1
    assert checked == 9


def test_a_long_video_gives_several_clips_and_a_bad_file_is_named(folder):
    clips.write(folder / "long.avi", clips.scenes((100,)), fps=1)
    (folder / "bad.mp4").write_bytes(b"no video")
    found, errors = unlabelled.clips_in(folder, 60)
    starts = sorted(clip.start_s for clip in found if clip.video.endswith("long.avi"))
    assert (len(found), starts, list(errors)) == (25, [0, 32, 64], ["bad.mp4"])
    assert len({clip.video for clip in unlabelled.clips_in(folder, 23)[0]}) == 23


def test_too_few_clips_are_refused_before_the_model_loads(tmp_path):
    with pytest.raises(InputError, match="gives 0 clips"):
        unlabelled.clips_in(tmp_path, 60)


def test_the_command_fits_a_profile_that_never_counts_as_calibrated(
    checkpoints, encoder, folder, clip, monkeypatch
):
    survey, captions = calibration.survey_profile, iter(CAPTIONS)
    monkeypatch.setattr(
        calibration, "survey_profile", lambda r: survey(r).model_copy(update={"encoder": encoder})
    )
    monkeypatch.setattr(unlabelled, "_caption", lambda *_: next(captions))
    out = folder.parent / "fitted.json"
    flags = f"--model {checkpoints['qwen']} --num-frames 2 --quiet".split()
    assert main(["calibrate", str(folder), "--out", str(out), *flags]) == 0
    formulas = Profile.load(out).formulas
    assert {kind: formula.examples for kind, formula in formulas.items()} == {
        "claim": 64,
        "choice": 32,
    }
    engine = SmartSight(checkpoints["qwen"], num_frames=2, calibration=out)
    answer = engine.verify(clip, "A dog runs.").answer
    assert answer.why_uncalibrated == "the profile was fitted without labels"
