"""A run's figures, as text and as JSON."""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from smartsight.base.files import replacing
from smartsight.jobs.evaluation.metrics import Estimate
from smartsight.jobs.evaluation.report import TaskReport

# Each group of columns is one table, so that it fits a terminal.
_COLUMNS = (
    ("accuracy", "accuracy less greedy's"),
    ("precision", "recall", "F1", "words"),
    ("precision less greedy's", "F1 less greedy's"),
)


def print_report(report: Mapping[str, TaskReport]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 130)
    for task, figures in report.items():
        console.rule(Text(f"{task}: {figures.count} answers, with 95% intervals"), align="left")
        measured = {name for row in figures.methods.values() for name in row if row[name]}
        for group in _COLUMNS:
            if columns := [name for name in group if name in measured]:
                table = Table("", *columns, box=box.SIMPLE_HEAD)
                for method, row in figures.methods.items():
                    if any(row.get(name) for name in columns):
                        table.add_row(method, *(_cell(row.get(name)) for name in columns))
                console.print(table)
        for title, estimates in (
            ("Confidence", figures.confidence),
            ("AUROC of each signal", figures.signals),
            ("Words", figures.words),
        ):
            line = "; ".join(f"{name} {_cell(value)}" for name, value in estimates.items() if value)
            if line:
                console.print(Text(f"{title}: {line}\n"))


def save_report(report: Mapping[str, TaskReport], path: Path) -> None:
    """Each figure is [value, low, high, standard error]."""
    plain = {task: figures.model_dump(mode="json") for task, figures in report.items()}
    with replacing(path) as file:
        file.write(json.dumps(plain, indent=2).encode() + b"\n")


def print_errors(errors: Mapping[str, str]) -> None:
    for row, error in errors.items():
        print(f"smartsight: row {row} is left out: {error}", file=sys.stderr)


def _cell(figure: Estimate | None) -> str:
    return f"{figure.value:.3f} ({figure.low:.3f} to {figure.high:.3f})" if figure else ""
