"""The `smartsight` command as a process of its own."""

import gc
import sys

from smartsight_integrations.cli import main

_IMPORTED_OBJECTS = 1_000_000  # about as many as PyTorch and transformers create


def run() -> int:
    """Imports leave no garbage, and searching them for it would add a third to the start."""
    usual = gc.get_threshold()

    def collect_as_usual(*_: object) -> None:
        gc.set_threshold(*usual)

    gc.set_threshold(_IMPORTED_OBJECTS)
    gc.callbacks.append(collect_as_usual)
    try:
        return main()
    finally:
        gc.freeze()  # Python would search them once more on its way out


if __name__ == "__main__":
    sys.exit(run())
