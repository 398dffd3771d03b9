"""Stepping sequences that share a prompt. Those with the same tokens so far share a row."""

from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor

from smartsight.errors import ModelError
from smartsight.runtime.prefill import Prefix
from smartsight.runtime.sampling import Sampler
from smartsight.runtime.sequence import Row, Sequence
from smartsight.runtime.tree import TokenTree
from smartsight.runtime.workspace import Lane


class Scheduler:
    """Its caller reads each new token, and decides which sequences go on."""

    def __init__(self, lane: Lane | TokenTree, prefix: Prefix, sampler: Sampler) -> None:
        self._lane = lane
        self._prefix = prefix
        self._sampler = sampler
        self._first_position = prefix.next_position

    def start(self, sequences: Collection[Sequence]) -> None:
        """Give each its first token, from the prompt's last."""
        self._lane.load(self._prefix)
        self._lane.begin(len(sequences))
        to_steps_and_text = torch.cat([self._prefix.attention, torch.zeros(1)])
        logits = self._prefix.logits
        self._extend(sequences, logits, to_steps_and_text[None].to(logits.device))

    def step(self, sequences: Collection[Sequence]) -> None:
        """Give each its next token. They have to be of one length."""
        [index] = {len(sequence.token_ids) - 1 for sequence in sequences}
        wanted = [(sequence.row, sequence.token_ids[-1]) for sequence in sequences]
        branches = _keep_rows_in_place(wanted)
        self._lane.fork([row for row, _ in branches], index)
        for sequence, branch in zip(sequences, wanted, strict=True):
            sequence.row = branches.index(branch)
        place = index, self._first_position + index
        self._extend(sequences, *self._lane.step([Row(token, *place) for _, token in branches]))

    def pause(self, sequence: Sequence) -> None:
        """Save its state, so that its row is free."""
        # The newest token has been drawn but not yet fed to the model.
        sequence.state = self._lane.snapshot(sequence.row, len(sequence.token_ids) - 1)

    def resume(self, sequence: Sequence) -> None:
        """Go on with this sequence alone."""
        assert sequence.state
        self._lane.begin(1)
        self._lane.restore(0, sequence.state)
        sequence.row = 0

    def _extend(self, sequences: Collection[Sequence], logits: Tensor, attention: Tensor) -> None:
        rows = torch.tensor([s.row for s in sequences]).to(logits.device, non_blocking=True)
        tokens, logprobs = self._sampler.draw(logits[rows], sequences)
        # The step's one wait for the device. Float32 holds any token id exactly.
        table = torch.column_stack([tokens, logprobs, attention[rows]]).cpu().double().numpy()
        if not np.isfinite(table).all():
            raise ModelError("The model computed logits or attention that are not finite.")
        steps = len(self._prefix.attention)
        for sequence, row in zip(sequences, table, strict=True):
            token_id = int(row[0])
            sequence.forced.append(sequence.grammar.take(token_id) if sequence.grammar else False)
            sequence.token_ids.append(token_id)
            sequence.logprobs.append(float(row[1]))
            sequence.to_steps.append(row[2 : 2 + steps])
            sequence.to_text.append(float(row[-1]))


def _keep_rows_in_place(wanted: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Order the distinct (row, token) pairs so that as few rows as possible have to move."""
    branches = list(dict.fromkeys(wanted))
    staying = {branch[0]: branch for branch in branches if branch[0] < len(branches)}
    moving = (branch for branch in branches if staying.get(branch[0]) != branch)
    return [staying[row] if row in staying else next(moving) for row in range(len(branches))]
