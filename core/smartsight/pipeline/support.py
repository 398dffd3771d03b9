"""Whether the video's lines imply a statement, and what a statement denies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from smartsight.base.threads import result_of
from smartsight.language.words import asked
from smartsight.models.sentences import EntailmentModel
from smartsight.pipeline.call import Call
from smartsight.timeline.lines import Passage, relevance_of_meaning
from smartsight.trace import Grounds

# Any two unrelated sentences may be called a contradiction, so it takes a line on the subject.
_ON_THE_SUBJECT = 0.7
_JOINED = 0.65
_RESPONSIVE = 0.6
_OPPOSITE = 0.95
_MOST_WORDS = 40
_STANDS_ALONE_WORDS = 4


def start_loading(call: Call) -> None:
    call.shared.auxiliary.entailment(call.options.entailment_model)


def judge(
    call: Call, passages: Sequence[Passage], statements: Sequence[str]
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """For each statement, the chances that a passage implies it, and that one rules it out."""
    if not passages or not statements:
        return (0.0,) * len(statements), (0.0,) * len(statements)
    premises = [passage.text for passage in passages]
    others = [*map(_as_one_text, passages), _as_reported(passages[0]), _joined(passages)]
    premises += [text for text in dict.fromkeys(others) if text and text not in premises]
    hypotheses = [statement for statement in statements for _ in premises]
    chances = _model(call).judge(premises * len(statements), hypotheses)
    chances = chances.reshape(len(statements), len(premises), 2).astype(np.float64)
    conflicts = tuple(_conflict(passages, *each[: len(passages)].T) for each in chances)
    return tuple(chances[..., 0].max(1).tolist()), conflicts


def grounds_for(call: Call, statements: Sequence[str]) -> Grounds:
    """The call's grounds, with what its lines say of these statements if they are the judge."""
    if not call.plan.grounds.by_words:
        return call.plan.grounds
    implied, conflict = judge(call, [passage for _, passage in call.plan.passages], statements)
    return call.plan.grounds.model_copy(update={"support": implied, "conflict": conflict})


def responsiveness(call: Call, answer: str) -> float:
    """From 0 to 1. A line that the model copied is surely implied, and may be beside the point."""
    texts = [asked(call.question), with_its_question(answer, call.question)]
    question, reply = call.classifier.encoder.meanings(texts)
    return min(float(relevance_of_meaning(question[None] @ reply)[0]) / _RESPONSIVE, 1)


def with_its_question(answer: str, question: str) -> str:
    """A short answer states nothing alone. A question mark would keep the model from judging it."""
    if len(answer.split()) >= _STANDS_ALONE_WORDS:
        return answer
    subject = " ".join(asked(question).rstrip("? ").split()[1:])
    return f"{subject}: {answer.rstrip('.')}."


def denied_by(call: Call, statement: str) -> str | None:
    """What a statement denies, if leaving out one of its words turns it into its opposite.

    The video model and SigLIP both read "nobody falls" much as they read "falls".
    """
    words = statement.split()[:_MOST_WORDS]
    if len(words) < 2:
        return None
    shorter = [" ".join(words[:at] + words[at + 1 :]) for at in range(len(words))]
    whole = [" ".join(words)] * len(words)
    # True opposites rule each other out. A sentence that is merely broken seldom does both.
    conflicts = _model(call).judge(whole + shorter, shorter + whole)[:, 1].reshape(2, -1).min(0)
    return shorter[conflicts.argmax()] if conflicts.max() >= _OPPOSITE else None


def _conflict(
    passages: Sequence[Passage], implies: NDArray[np.float64], rules_out: NDArray[np.float64]
) -> float:
    """What a line implies can be taken back only by one that is said later."""
    rivals = [0]
    if implies.max() > 0.5:
        said_s = passages[int(implies.argmax())].line.start_s
        rivals = [
            n for n, p in enumerate(passages) if p.source == "speech" and p.line.start_s > said_s
        ]
    on_the_subject = [n for n in rivals if passages[n].relevance >= _ON_THE_SUBJECT]
    return float(rules_out[on_the_subject].max(initial=0))


def _as_one_text(passage: Passage) -> str:
    return (" " if passage.source == "speech" else ". ").join(cue.text for cue in passage.cues)


def _as_reported(passage: Passage) -> str:
    """For a statement about what is mentioned or shown, and not about the world."""
    if passage.source == "speech":
        return f'The speaker talks about this and says: "{passage.text}"'
    return f'A slide is shown on the screen, and it says: "{passage.text}"'


def _joined(passages: Sequence[Passage]) -> str:
    """An answer may join two things that are said. Two slides' rows would be mixed up."""
    # The lines of an overview have no relevance, and all belong together.
    close = [p for p in passages if p.relevance >= _JOINED or not p.relevance]
    return " ".join(passage.text for passage in close if passage.source == "speech")


def _model(call: Call) -> EntailmentModel:
    return result_of(call.shared.auxiliary.entailment(call.options.entailment_model), call.control)
