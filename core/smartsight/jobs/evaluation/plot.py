"""A picture of how far the confidence can be trusted."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import beta

from smartsight.base.files import FilePath, replacing
from smartsight.jobs.evaluation import metrics
from smartsight.jobs.evaluation.records import Record
from smartsight.jobs.evaluation.report import by_task, outcomes


def save_plot(records: Sequence[Record], path: FilePath) -> None:
    tasks = by_task(records)
    figure = Figure(figsize=(8, 2.6 * len(tasks)), layout="constrained")
    axes = figure.subplots(len(tasks), 2, squeeze=False)
    for (task, rows), (left, right) in zip(tasks.items(), axes, strict=True):
        stated, found, counts = metrics.reliability(*outcomes(rows)).T
        left.plot([0, 1], [0, 1], color="0.7", linestyle="--")
        left.vlines(stated, *_interval(found * counts, counts))
        left.plot(stated, found, marker="o")
        left.set(xlabel="Confidence", ylabel="Right", xlim=(0, 1), ylim=(0, 1.02))
        left.set_title(f"{task} ({len(rows)})", loc="left", parse_math=False)
        _, accepted, correct = metrics.coverage_curve(*outcomes(rows))
        right.fill_between(accepted / len(rows), *_interval(correct, accepted), alpha=0.2)
        right.plot(accepted / len(rows), correct / accepted)
        right.set(xlabel="Share accepted", ylabel="Right", xlim=(0, 1), ylim=(0, 1.02))
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=110)


def _interval(right: metrics.Array, count: metrics.Array) -> list[metrics.Array]:
    """Jeffreys' 95% interval."""
    return [np.asarray(beta.ppf(tail, right + 0.5, count - right + 0.5)) for tail in (0.025, 0.975)]
