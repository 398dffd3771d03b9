"""Progress on standard error: a live line on a terminal, a line per stage elsewhere."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.text import Text

import smartsight
from smartsight import Progress

_STAGES = {
    "reading": "Reading frames",
    "encoding": "Looking at the frames",
    "prefilling": "Reading the prompt",
    "sampling": "Sampling candidates",
    "finishing": "Finishing the best",
}


def load_engine(model: str, options: dict[str, Any], quiet: bool) -> "smartsight.SmartSight":
    console = Console(stderr=True, quiet=quiet, soft_wrap=True)
    console.print(Text(f"Loading {model}"))  # no live line: a download draws its own bars
    from transformers.utils import logging

    if quiet or not console.is_terminal:
        logging.disable_progress_bar()
    return smartsight.SmartSight(model, **options)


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
