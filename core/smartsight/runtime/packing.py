"""One pass of the language model over the tokens of several calls.

The tokens lie side by side, so that each weight is read once. Attention alone is split up again,
since every call has its own keys and values.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor

from smartsight.runtime.backends import Backend
from smartsight.runtime.recurrent import Recurrence


class Attend(Protocol):
    """It may be run again from the first layer, after a pass that failed."""

    backend: Backend

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor: ...

    def recur(self, layer: int, recurrence: Recurrence, inputs: Tensor) -> Tensor: ...


class Pass(NamedTuple):
    """A run of N tokens, [1, N, ...], or one token in each of N rows, [N, 1, ...]."""

    embeddings: Tensor
    positions: Tensor
    attend: Attend
    gives_logits: bool = False  # and not hidden states


def run_packed(
    language_model: Any, logits: Callable[[Tensor], Tensor], passes: Sequence[Pass]
) -> list[Tensor]:
    """The result of each pass, with a row for each of its tokens."""
    sizes = [each.embeddings.shape[:2].numel() for each in passes]
    # Some families give a prompt's tokens three positions each, and a new token only one.
    axes = max((each.positions.shape[:-2] for each in passes), key=len)
    positions = [each.positions.flatten(-2).expand(*axes, -1) for each in passes]
    hidden = language_model(
        inputs_embeds=torch.cat([each.embeddings.flatten(0, 1) for each in passes])[None],
        position_ids=torch.cat(positions, -1).unsqueeze(-2),
        use_cache=False,
        attend=_SplitAttention(passes, sizes),
    ).last_hidden_state[0]
    results = list(hidden.split(sizes))
    if steps := [index for index, each in enumerate(passes) if each.gives_logits]:
        joined = logits(torch.cat([results[index] for index in steps]))
        for index, part in zip(steps, joined.split([sizes[at] for at in steps]), strict=True):
            results[index] = part
    return results


class _SplitAttention:
    def __init__(self, passes: Sequence[Pass], sizes: list[int]) -> None:
        self.backend = passes[0].attend.backend
        self._passes = passes
        self._sizes = sizes

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        parts = zip(*(x.split(self._sizes, 2) for x in (query, key, value)), strict=True)
        outputs = []
        for each, (q, k, v) in zip(self._passes, parts, strict=True):
            if len(each.embeddings) > 1:
                q, k, v = (x.transpose(0, 2) for x in (q, k, v))
            outputs.append(each.attend(layer, q, k, v, scale).flatten(0, 1))
        return torch.cat(outputs)[None]

    def recur(self, layer: int, recurrence: Recurrence, inputs: Tensor) -> Tensor:
        outputs = [
            each.attend.recur(layer, recurrence, part.unflatten(0, each.embeddings.shape[:2]))
            for each, part in zip(self._passes, inputs[0].split(self._sizes), strict=True)
        ]
        return torch.cat([output.flatten(0, 1) for output in outputs])[None]


class PausingAttention:
    """Lets other calls have the model between the layers of a long pass."""

    def __init__(self, attend: Attend, pause: Callable[[], None]) -> None:
        self.backend = attend.backend
        self._attend = attend
        self._pause = pause

    def __call__(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scale: float
    ) -> Tensor:
        self._pause()
        return self._attend(layer, query, key, value, scale)

    def recur(self, layer: int, recurrence: Recurrence, inputs: Tensor) -> Tensor:
        self._pause()
        return self._attend.recur(layer, recurrence, inputs)
