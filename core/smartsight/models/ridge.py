"""A linear classifier, and the files of examples that it learns from."""

from collections.abc import Sequence
from importlib.resources import files

import torch
from torch import Tensor
from torch.nn.functional import pad

_PENALTY = 0.3


def fit(vectors: Tensor, labels: Sequence[list[str]], names: Sequence[str]) -> Tensor:
    """Ridge regression to 1 for each label that an example has, and 0 for the rest.

    The result has a row of weights for each dimension, and a last row of biases.
    """
    # Use torch, because NumPy's threads would compete with the models' for the cores.
    vectors = vectors.double()
    mean = vectors.mean(0)
    scale = (vectors.std(0) + 1e-9) * vectors.shape[1] ** 0.5
    inputs = pad((vectors - mean) / scale, (0, 1), value=1)
    targets = inputs.new_tensor([[name in some for name in names] for some in labels])
    kernel = inputs @ inputs.T + _PENALTY * torch.eye(len(inputs))
    solution = inputs.T @ torch.linalg.solve(kernel, targets)
    weights = solution[:-1] / scale[:, None]
    return torch.vstack([weights, solution[-1] - mean @ weights]).float()


def scores(vectors: Tensor, head: Tensor) -> Tensor:
    """From about 0 to 1, for each vector and each label."""
    return torch.addmm(head[-1], vectors, head[:-1])


def read_examples(name: str) -> tuple[list[str], list[list[str]]]:
    """Each example's text, and the labels in the heading above it."""
    texts = []
    labels = []
    heading: list[str] = []
    for line in (files(__package__) / f"examples/{name}.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            heading = line.strip("[]").split()
        elif line and not line.startswith("#"):
            texts.append(line)
            labels.append(heading)
    return texts, labels
