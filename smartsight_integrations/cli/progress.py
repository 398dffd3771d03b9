"""Progress on standard error: a live line on a terminal, a line per stage elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn
from rich.progress import Progress as Bar
from rich.text import Text

import smartsight
from smartsight import Progress

_PLAIN_INTERVAL_S = 30.0
_STAGES = {
    "scanning": "Scanning the video",
    "listening": "Listening",
    "searching": "Searching the video",
    "summarizing": "Writing chapters",
    "watching": "Watching",
    "reading": "Reading frames",
    "encoding": "Looking at the frames",
    "prefilling": "Reading the prompt",
    "sampling": "Sampling candidates",
    "finishing": "Finishing the best",
    "checking": "Getting a second opinion",
}


def load_engine(model: str, options: dict[str, Any], quiet: bool) -> smartsight.SmartSight:
    Console(stderr=True, quiet=quiet, soft_wrap=True).print(Text(f"Loading {model}"))
    tidy_loading_bars(quiet)
    return smartsight.SmartSight(model, **options)


def tidy_loading_bars(quiet: bool) -> None:
    """A download draws bars of its own, which belong on a terminal only."""
    from huggingface_hub.utils import logging as hub_logging
    from transformers.utils import logging

    hub_logging.set_verbosity_error()  # two lines for each retry would bury the one that matters
    if quiet or not Console(stderr=True).is_terminal:
        logging.disable_progress_bar()


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Callable[[Progress], None]]:
    console = Console(stderr=True, quiet=quiet)
    announced = set()
    with console.status("Starting") as status:

        def show(progress: Progress) -> None:
            label = _STAGES[progress.stage]
            status.update(f"{label} ({progress.done}/{progress.total})")
            if not console.is_terminal and label not in announced:
                announced.add(label)
                console.print(label)

        yield show


@contextmanager
def counting(label: str, quiet: bool) -> Iterator[Callable[[float, int], None]]:
    """Show how much of a long job is done, and the time left."""
    console = Console(stderr=True, quiet=quiet)
    tidy_loading_bars(quiet)
    columns = *Bar.get_default_columns(), MofNCompleteColumn()
    reported = -_PLAIN_INTERVAL_S
    with Bar(*columns, console=console, transient=True, speed_estimate_period=3600) as bar:
        task_id = bar.add_task(label, start=False)

        def show(done: float, total: int) -> None:
            nonlocal reported
            [task] = bar.tasks
            if not task.started:  # what an earlier run did says nothing of the rate
                bar.reset(task_id, total=total, completed=int(done))
            bar.update(task_id, completed=done, total=total)
            due = done == total or (task.elapsed or 0) - reported >= _PLAIN_INTERVAL_S
            if due and not console.is_terminal:
                reported = task.elapsed or 0
                left = f", {task.time_remaining:.0f} s left" if task.time_remaining else ""
                console.print(f"{label}: {round(done, 2):g}/{total}{left}")

        yield show
