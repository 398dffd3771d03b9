"""The `smartsight` command as a process of its own."""

import atexit
import gc
import os
import sys
from contextlib import suppress

from smartsight_integrations.cli import main

_IMPORTED_OBJECTS = 1_000_000  # about as many as PyTorch and transformers create


def run() -> int:
    """Imports leave no garbage, and searching them for it would add a third to the start."""
    usual = gc.get_threshold()

    def collect_as_usual(*_: object) -> None:
        gc.set_threshold(*usual)

    gc.set_threshold(_IMPORTED_OBJECTS)
    gc.callbacks.append(collect_as_usual)
    statuses: list[int] = []
    atexit.register(_leave_at_once, statuses)  # before any other, so that it runs last
    statuses.append(main())
    return statuses[0]


def _leave_at_once(statuses: list[int]) -> None:
    """Python would spend over a second on taking those objects apart."""
    if statuses:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):  # `main` has reported it
                stream.flush()
        os._exit(statuses[0])


if __name__ == "__main__":
    sys.exit(run())
