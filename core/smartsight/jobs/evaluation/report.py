"""The figures of a run, task by task."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np
from pydantic import BaseModel

from smartsight.confidence.signals import SIGNALS
from smartsight.jobs.evaluation import metrics
from smartsight.jobs.evaluation.metrics import Array, Estimate, estimate
from smartsight.jobs.evaluation.records import Grade, Record

Figures = dict[str, Estimate | None]
_COVERAGES = (0.25, 0.5, 0.75)


class TaskReport(BaseModel):
    count: int
    calibrated: int  # how many answers said that they were
    methods: dict[str, Figures]  # the answers' quality, by way of decoding
    confidence: Figures
    signals: Figures  # each one's AUROC alone
    words: Figures  # the same for an open answer's words


def by_task(records: Sequence[Record]) -> dict[str, list[Record]]:
    """Group records by task. A kind that spans several tasks also gets a pooled group."""
    tasks = defaultdict(list)
    kinds = defaultdict(list)
    for record in records:
        tasks[record.task].append(record)
        kinds[f"all {record.asked_as}"].append(record)
    return tasks | {name: rows for name, rows in kinds.items() if len({r.task for r in rows}) > 1}


def outcomes(records: Sequence[Record]) -> tuple[Array, Array]:
    """Confidences, and whether what each stands for came true."""
    truths = [r.truth if r.asked_as == "claim" else r.grade.right for r in records]
    return np.array([record.confidence for record in records]), np.array(truths, np.float64)


def summarize(records: Sequence[Record]) -> dict[str, TaskReport]:
    return {task: _task_report(rows) for task, rows in by_task(records).items()}


def _task_report(records: Sequence[Record]) -> TaskReport:
    clips = [record.clip for record in records]
    confidences, truths = outcomes(records)
    statistics: dict[str, Callable[..., Any]] = {
        "AUROC": metrics.auroc,
        "calibration error": metrics.calibration_error,
        "mean confidence": lambda confidences, _: confidences.mean(),
        **{f"right at {share:.0%} coverage": metrics.accuracy_at(share) for share in _COVERAGES},
    }
    methods = dict.fromkeys(name for record in records for name in record.methods)
    return TaskReport(
        count=len(records),
        calibrated=sum(record.calibrated for record in records),
        methods={name: _quality(records, name) for name in methods},
        confidence={n: estimate(s, clips, confidences, truths) for n, s in statistics.items()},
        signals=_signal_aurocs(clips, list(map(_oriented, records)), truths),
        words=_word_figures(records),
    )


def _quality(records: Sequence[Record], method: str) -> Figures:
    records = [record for record in records if method in record.methods]
    measures = {"accuracy": "right"}
    if worded := [record for record in records if record.has_references]:
        measures |= {"precision": "precision", "recall": "recall", "F1": "f1", "words": "words"}
    baseline = "greedy, as compared" if method.endswith("as compared") else "greedy"
    figures: Figures = {}
    for name, field in measures.items():
        read: Callable[[Grade], float] = attrgetter(field)
        rows = records if name == "accuracy" else worded
        values = [read(row.methods[method]) for row in rows]
        figures[name] = estimate(np.mean, [row.clip for row in rows], values)
        if name in ("accuracy", "precision", "F1") and method != baseline:
            paired = [row for row in rows if baseline in row.methods]
            gains = [read(row.methods[method]) - read(row.methods[baseline]) for row in paired]
            figures[f"{name} less greedy's"] = estimate(np.mean, [r.clip for r in paired], gains)
    return figures


def _oriented(record: Record) -> dict[Any, float]:
    said_no = record.kind == "yes_no" and not record.said
    against = {name for name, signal in SIGNALS.items() if said_no and signal.speaks_for_yes}
    return {name: -value if name in against else value for name, value in record.signals.items()}


def _signal_aurocs(
    clips: Sequence[str], rows: Sequence[dict[Any, float]], truths: Array
) -> Figures:
    figures = {}
    for name in sorted({name for row in rows for name in row}):
        have = [n for n, row in enumerate(rows) if name in row]
        values = [rows[n][name] for n in have]
        figures[name] = estimate(metrics.auroc, [clips[n] for n in have], values, truths[have])
    return figures


def _word_figures(records: Sequence[Record]) -> Figures:
    found = [(r.clip, word) for r in records if r.has_references for word in r.words]
    if not found:
        return {}
    clips, words = zip(*found, strict=True)
    confidences = [word.confidence for word in words]
    truths = np.array([word.supported for word in words])
    return {
        "AUROC": estimate(metrics.auroc, clips, confidences, truths),
        "calibration error": estimate(metrics.calibration_error, clips, confidences, truths),
        **_signal_aurocs(clips, [word.signals for word in words], truths),
    }
