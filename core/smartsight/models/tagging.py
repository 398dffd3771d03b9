"""The parts of a question, by a linear classifier on each of its words."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import itemgetter

import torch
from torch import Tensor

from smartsight.models import ridge
from smartsight.models.sentences import SentenceEncoder

_MARKED = re.compile(r"\{(\w+):(.*?)\}")


def fit(encoder: SentenceEncoder, examples: str, tags: Sequence[str]) -> Tensor:
    marked, _ = ridge.read_examples(examples)
    found = encoder.words([_MARKED.sub(r"\2", text) for text in marked])
    labels = []
    for text, (spans, _) in zip(marked, found, strict=True):
        # Splitting gives plain text, then a tag and its text, then plain text again.
        plain, *rest = _MARKED.split(text)
        by_character = [""] * len(plain)
        for tag, inside, after in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            by_character += [tag] * len(inside) + [""] * len(after)
        labels += [[by_character[start]] for start, _ in spans]
    return ridge.fit(torch.cat([vectors for _, vectors in found]), labels, ["", *tags])


def phrases(
    text: str, encoder: SentenceEncoder, head: Tensor, tags: Sequence[str]
) -> list[tuple[str, str]]:
    """Each run of words that share a tag, or have none, with the space that follows it."""
    [(spans, vectors)] = encoder.words([text])
    names = [["", *tags][index] for index in ridge.scores(vectors, head).argmax(1).tolist()]
    edges = pairwise([*(start for start, _ in spans), len(text)])
    tagged = zip(names, (text[start:end] for start, end in edges), strict=True)
    return [(tag, "".join(word for _, word in run)) for tag, run in groupby(tagged, itemgetter(0))]
