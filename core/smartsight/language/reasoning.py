"""A reasoning model's output: `<think>` text, then the answer, perhaps between `<answer>` tags."""

from typing import NamedTuple

OPEN = "<think>"
CLOSE = "</think>"
_ANSWER_OPEN = "<answer>"
ANSWER_CLOSE = "</answer>"


class Split(NamedTuple):
    reasoning: str
    answer_start: int | None  # None while the model is still reasoning
    tagged: bool = False  # the answer ends at `ANSWER_CLOSE`
    undecided: bool = False  # what follows `answer_start` may yet turn out to be a tag


def split(output: str, opened: bool) -> Split:
    """`opened` says that the prompt ended with the opening tag. `output` may be unfinished."""
    rest = output.lstrip()
    reasoning = ""
    if opened or rest.startswith(OPEN):
        reasoning, closed, rest = rest.removeprefix(OPEN).partition(CLOSE)
        if not closed:
            return Split(reasoning, None)
        rest = rest.lstrip()
    elif not rest.startswith(_ANSWER_OPEN):
        return Split("", 0, undecided=OPEN.startswith(rest) or _ANSWER_OPEN.startswith(rest))
    start = len(output) - len(rest.removeprefix(_ANSWER_OPEN))
    tagged = rest.startswith(_ANSWER_OPEN)
    return Split(reasoning, start, tagged, not tagged and _ANSWER_OPEN.startswith(rest))
