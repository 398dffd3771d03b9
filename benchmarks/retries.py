"""Are the answers that pass a gate only on a retry right as often as their confidence says?

It asks again the rows of a labelled set that just missed a threshold in an earlier run: as the
engine does, on other frames, or as a framework does, with another seed.
"""

import argparse
from pathlib import Path

import numpy as np

from harness import report
from smartsight import SmartSight
from smartsight.jobs.evaluation.asking import Plan
from smartsight.jobs.evaluation.calibration import rejudge
from smartsight.jobs.evaluation.items import read_items
from smartsight.jobs.evaluation.metrics import estimate
from smartsight.jobs.evaluation.records import read_records
from smartsight.jobs.evaluation.report import outcomes
from smartsight.jobs.evaluation.run import evaluate

THRESHOLDS = 0.5, 0.6, 0.7, 0.8
REACH = 0.15  # a retry seldom gains more


def missed(record, kind):
    if kind == "seed" and record.kind != "open":
        return False  # no other kind's confidence depends on the seed
    return any(0 < threshold - record.confidence <= REACH for threshold in THRESHOLDS)


def summarize(first, second):
    before = {record.id: record.confidence for record in first}
    passed = [r for r in second if any(before[r.id] < t <= r.confidence for t in THRESHOLDS)]
    report("asked again", len(second), "passed a threshold that they had missed", len(passed))
    if passed:
        stated, right = outcomes(passed)
        found = estimate(np.mean, [record.clip for record in passed], right)
        report("mean confidence", float(stated.mean()), "right", *found[:3])


def prepare(arguments):
    header, saved = read_records(arguments.records)
    # Two attempts that always both run give the second's confidence for any threshold.
    retry = {"frames": {"max_attempts": 2, "min_confidence": 1}, "seed": {"seed": 1}}
    engine = SmartSight(header.model, **retry[arguments.kind])
    clips = list(dict.fromkeys(record.clip for record in saved))[: arguments.clips]
    first = [rejudge(record, engine.profile) for record in saved if record.clip in clips]
    wanted = {record.id for record in first if missed(record, arguments.kind)}
    return engine, first, [item for item in read_items(arguments.labels) if item.id in wanted]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=("frames", "seed"))
    parser.add_argument("labels")
    parser.add_argument("records", help="of the earlier run")
    parser.add_argument("out", type=Path, help="where this run's records go")
    parser.add_argument("--clips", type=int)
    arguments = parser.parse_args()
    engine, first, items = prepare(arguments)
    summarize(first, evaluate(engine, items, arguments.out, Plan(compare=False))[1])
