"""Trusting a captured decode step only once it has agreed with the plain one."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

from smartsight.runtime.backends.portable import Step


class CheckedStep:
    """A captured step that gives way to the plain one, with a warning, if it fails or differs.

    It is checked on its first two uses. Only the second has inputs that the capture did not see.
    """

    def __init__(self, step: Step, capture: Callable[[Step], Step]) -> None:
        self._plain = step
        self._checks_left = 2
        try:
            self._step = capture(step)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self._give_way(f"could not be recorded ({error})")

    def __call__(self) -> tuple[Tensor, Tensor]:
        if not self._checks_left:
            return self._step()
        self._checks_left -= 1
        expected = self._plain()
        if not all(
            torch.allclose(got, wanted, rtol=1e-2, atol=1e-3, equal_nan=True)
            for got, wanted in zip(self._step(), expected, strict=True)
        ):
            self._give_way("differs from the plain one")
            return self._plain()  # again, to overwrite whatever the captured step stored
        return expected

    def _give_way(self, reason: str) -> None:
        message = f"A captured decode step {reason}; the slower, plain step runs instead."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        self._step = self._plain
        self._checks_left = 0
