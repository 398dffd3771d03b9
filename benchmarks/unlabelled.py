"""A profile fitted without labels, against people's labels; docs/evaluation.md has the results.

DATA is as for `sorts.py`, whose clips stand for a user's own videos here. The fit sees none of
their labels. Records are saved in WORK as they come.
"""

import argparse
from pathlib import Path

import numpy as np

import msrvtt
import sorts
from harness import report
from smartsight import SmartSight
from smartsight.confidence.profile import general, profile_for
from smartsight.jobs.evaluation import calibration, unlabelled
from smartsight.jobs.evaluation.asking import Plan
from smartsight.jobs.evaluation.items import Item
from smartsight.jobs.evaluation.metrics import auroc, calibration_error
from smartsight.jobs.evaluation.report import outcomes
from smartsight.jobs.evaluation.run import evaluate
from smartsight.options import DEFAULT_MODEL

CACHE_BYTES = 6 * 2**30  # so that each clip is read once for both sets of rows


def labelled_items(folder, clips):
    for number, clip in enumerate(clips):
        for place, (task, fields) in enumerate(msrvtt.from_public_labels(number, clip)):
            if "references" not in fields:
                video = str(folder.resolve() / clip["video"])
                yield Item(id=f"{clip['id']}/{place}", video=video, task=task, **fields)


def run(data, work, model):
    folder = data / "msrvtt-more"
    rows = sorts.chosen_clips(folder)
    work.mkdir(parents=True, exist_ok=True)
    calibration.survey_profile().save(survey := work / "survey.json")
    engine = SmartSight(model, calibration=survey, seed=0, cache_bytes=CACHE_BYTES)
    clips = [unlabelled.Clip(str(folder.resolve() / row["video"])) for row in rows]
    own = unlabelled.constructed_items(engine, clips, work / "scenes", lambda *_: None)
    header, records, _ = evaluate(engine, own, work / "own.jsonl", Plan(compare=False))
    fitted = calibration.fit_unlabelled(header, records)
    items = list(labelled_items(folder, rows))
    _, records, _ = evaluate(engine, items, work / "labelled.jsonl", Plan(compare=False))
    show(fitted, records)


def show(fitted, records):
    trusted = {k: f.model_copy(update={"is_unlabelled": False}) for k, f in fitted.formulas.items()}
    profiles = {
        "no profile": general(),
        "without labels": fitted,
        "without labels, and with no retreat": fitted.model_copy(update={"formulas": trusted}),
        "shipped": profile_for(fitted.weights, None),
    }
    for kind in ("claim", "yes_no", "choice"):
        for name, profile in profiles.items():
            judged = [calibration.rejudge(r, profile) for r in records if r.asked_as == kind]
            right = np.mean([record.grade.right for record in judged])
            scores = outcomes(judged)
            figures = "right", right, "AUROC", auroc(*scores), "error", calibration_error(*scores)
            report(kind, name, len(judged), *figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    run(**vars(parser.parse_args()))
