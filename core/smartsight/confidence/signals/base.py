"""What a signal is, what it is measured on, and what it may ask of the models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal, Protocol, get_args

import numpy as np
from numpy.typing import NDArray

from smartsight.errors import InputError
from smartsight.scoring import Tac
from smartsight.trace import Kind

if TYPE_CHECKING:  # a server's client reads profiles and answers without PyTorch
    from torch import Tensor

SubjectKind = Kind | Literal["word"]


@dataclass(frozen=True)
class Subject:
    """A claim, a choice, a yes to the question, an open answer, or one of its words."""

    kind: SubjectKind
    # What it asserts, in statements that stand alone. It is empty where checking that against the
    # video would say nothing of whether the answer is right.
    statements: Sequence[str] = ()
    is_json: bool = False
    logprobs: Sequence[float] = ()  # of the tokens that the model chose for it
    attention: NDArray[np.float64] | None = None  # their mean attention to each time step
    first_token: int = 0  # how many tokens of the answer come before it
    word_count: int = 0  # the content words of an open answer
    stems: frozenset[str] = frozenset()  # the words that it asserts
    rivals: Sequence[frozenset[str]] = ()  # the same for each other candidate that has an opinion
    verdict_logits: Tensor | None = None  # for yes or no, if the verdict was the first token


class Probes(Protocol):
    """Side questions about the videos. Each reuses what the model has read of them."""

    def check(self, statements: Sequence[str]) -> list[float]:
        """The log-odds of yes against no, when the model is asked whether each statement holds."""

    def ask_plainly(self) -> float:
        """The same log-odds for the conversation's question, asked for no more than yes or no."""

    def yes_margin(self, logits: Tensor) -> float:
        """The log-odds of yes against no in a token's logits."""

    def reply_logprobs(self, question: str, reply: str) -> list[float]:
        """The log-probability of each token of a reply to another question about the videos."""

    def match(self, texts: Sequence[str], are_words: bool = False) -> list[float]:
        """An image-text encoder's log-odds that each text belongs with the video it fits best."""

    def tac(self, attention: NDArray[np.float64]) -> Tac | None:
        """The paper's score for this attention to each time step."""


class Signal:
    """A number that may tell right answers from wrong ones. Higher speaks for the answer."""

    name: ClassVar[str]  # in profiles, traces and `answer.signals`
    title: ClassVar[str]  # in the report
    kinds: ClassVar[tuple[SubjectKind, ...]]  # what it is measured on
    # For these it runs a model, so it is measured only if the profile or `all_signals` wants it.
    costly_kinds: ClassVar[tuple[SubjectKind, ...]] = ()
    either_sign: ClassVar[bool] = False  # a fit may give it a negative weight
    speaks_for_yes: ClassVar[bool] = False  # and so against an answer of no

    def measure(self, subject: Subject, probes: Probes) -> float | None:
        """None where the signal does not apply. A formula then takes its typical value."""
        raise NotImplementedError

    def measure_all(self, subjects: Sequence[Subject], probes: Probes) -> Sequence[float | None]:
        """Override this instead to measure the choices, sentences or words of an answer at once."""
        return [self.measure(subject, probes) for subject in subjects]


SIGNALS: dict[str, Signal] = {}


def register_signal[S: type[Signal]](signal: S) -> S:
    """Have every engine measure this signal, and let profiles use it.

    Example:
        >>> @register_signal
        ... class WeakestToken(Signal):
        ...     name = "weakest_token"
        ...     title = "Its least likely token"
        ...     kinds = ("open",)
        ...
        ...     def measure(self, subject, probes):
        ...         return min(subject.logprobs)
    """
    kinds = (*get_args(Kind), "word")
    if not all(getattr(signal, name, None) for name in ("name", "title", "kinds")):
        raise InputError(f"The signal {signal.__name__} needs a name, a title and kinds.")
    if not set(signal.kinds) <= set(kinds):
        raise InputError(f"The kinds of {signal.__name__} must be a tuple of some of {kinds}.")
    # A class may be defined again, as in a notebook. Another one would change fitted formulas.
    if signal.name in SIGNALS and repr(type(SIGNALS[signal.name])) != repr(signal):
        raise InputError(f"Another signal is already named {signal.name!r}.")
    SIGNALS[signal.name] = signal()
    return signal
