"""A claim of several sentences, each of which may have its evidence in another place."""

from collections.abc import Generator
from dataclasses import replace

from smartsight.answer import Answer
from smartsight.confidence.scope import SEVERAL_SENTENCES
from smartsight.errors import InputError
from smartsight.language import words
from smartsight.messages import Message, videos_in
from smartsight.pipeline.ask import ask
from smartsight.pipeline.call import Call
from smartsight.pipeline.reply import Partial
from smartsight.pipeline.sizing import refuse_if_far_too_long, refuse_if_too_many_characters


def verify(call: Call) -> Generator[Partial | Answer]:
    """Yield the answer for the least likely sentence, with every sentence's span and evidence."""
    sentences = sentences_of_claim(call)
    if len(sentences) == 1:
        yield from ask(call)
        return
    refuse_if_far_too_long(call)
    answers = []
    spans = []
    for sentence in sentences:
        turn = Message("user", [*videos_in(call.messages), sentence.text])
        *_, answer = ask(replace(call, messages=[turn]))
        assert isinstance(answer, Answer)
        answers.append(answer)
        spans.append(replace(answer.spans[0], start=sentence.start, end=sentence.end))
    answers.sort(key=lambda answer: answer.confidence or 0)
    update = {
        "text": call.claim,
        "question": call.claim,
        "spans": tuple(spans),
        "calibrated": False,
        "why_uncalibrated": answers[0].why_uncalibrated or SEVERAL_SENTENCES,
        "evidence": tuple(dict.fromkeys(item for answer in answers for item in answer.evidence)),
        "accepted": all(answer.accepted for answer in answers) if call.is_gated else None,
    }
    yield answers[0].model_copy(update=update)


def sentences_of_claim(call: Call) -> list[words.Piece]:
    """Refuse a claim that is empty, or far too long to be split."""
    refuse_if_too_many_characters(call)
    if not (sentences := words.sentences(call.claim)):
        raise InputError(f"The claim {call.claim!r} states nothing.")
    return sentences
