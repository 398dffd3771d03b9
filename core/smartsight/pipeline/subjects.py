"""What a written answer asserts, as prose or as JSON, in the units that signals are measured on."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from smartsight.confidence.signals import Subject
from smartsight.language import replies, words
from smartsight.language.fields import Field, fields_of
from smartsight.language.words import Piece
from smartsight.pipeline.call import Call
from smartsight.pipeline.completion import Completion

_LABEL_WORDS = 3  # a JSON string of up to this many words is judged whole


class Subjects(NamedTuple):
    whole: Subject
    sentences: list[Piece]  # or JSON values, each read with its key
    words: list[tuple[Piece, Subject]]
    paths: Sequence[str] = ()  # of the JSON values


def in_prose(winner: Completion, rivals: Sequence[Completion], call: Call) -> Subjects:
    text = winner.text
    question = call.question
    beyond = _beyond_denials(text, call)
    keys = words.asserted(text, question, beyond)
    asserted = [assertions_of(rival.text, call) for rival in rivals]
    found = []
    for word in words.claimed_words(text, question):
        tokens = winner.stream.tokens_of(word.start, word.end)
        place = tokens[0] - winner.stream.reasoning_tokens
        key = keys[word.start]
        # A rival that was stopped before this place might yet have said the word. Where most were,
        # their silence tells nothing, and only their having said it already does.
        opinions = [
            stems
            for rival, stems in zip(rivals, asserted, strict=True)
            if rival.finish_reason or rival.answer_tokens > place
        ]
        if 2 * len(opinions) < len(rivals):
            most_said_it = 2 * sum(key in stems for stems in asserted) >= len(rivals)
            opinions = asserted if most_said_it else []
        found.append(_word(winner, word._replace(text=key), tokens, opinions, beyond))
    sentences = words.sentences(text)
    whole = Subject(
        "open",
        replies.as_statements(words.asked(question), [sentence.text for sentence in sentences]),
        logprobs=winner.logprobs,
        attention=winner.attention(),
        word_count=len(found),
        stems=frozenset(keys.values()),
        rivals=asserted,
    )
    return Subjects(whole, sentences, found)


def assertions_of(text: str, call: Call) -> frozenset[str]:
    return words.assertions(text, call.question, _beyond_denials(text, call))


def _beyond_denials(text: str, call: Call) -> frozenset[int]:
    return call.classifier.beyond_denials(text) if call.can_classify else frozenset()


def in_json(winner: Completion, rivals: Sequence[Completion], decided: Sequence[Field]) -> Subjects:
    """Keys, punctuation and values that the grammar forced assert nothing."""
    parsed = [(rival, fields_of(rival.text) if rival.is_json else []) for rival in rivals]
    values = []
    paths = []
    found = []
    for field in fields_of(winner.text):
        if field not in decided and (chosen := _words_of_value(winner, field, parsed)):
            paths.append(field.dotted)
            values.append(Piece(field.statement, *_extent(field)))
            found += chosen
    # It has no rivals as a whole, for they would agree on its keys.
    whole = Subject(
        "open",
        [value.text for value in values],
        is_json=True,
        logprobs=[logprob for _, word in found for logprob in word.logprobs],
        attention=winner.attention(),
        word_count=len(found),
    )
    return Subjects(whole, values, found, paths)


def _words_of_value(
    winner: Completion, field: Field, parsed: Sequence[tuple[Completion, list[Field]]]
) -> list[tuple[Piece, Subject]]:
    # A rival that paused before it came to this field has no opinion.
    opinions = [
        frozenset(unit.text for f in fields if f.path == field.path for unit in _units(f))
        for rival, fields in parsed
        if rival.finish_reason
        or not rival.is_json
        or any(f.path == field.path for f in fields[:-1])
    ]
    chosen = []
    for unit in _units(field):
        tokens = _free_tokens(winner, unit.start, unit.end)
        # Where prose was allowed too, even the only tool's name is a choice that the model made.
        if not tokens and field.path == ("name",) and not winner.options.must_call:
            tokens = list(winner.stream.tokens_of(0, 1))
        if tokens:
            chosen.append(_word(winner, unit, tokens, opinions))
    if not chosen and (tokens := _free_tokens(winner, *_extent(field))):  # a long label
        labels = [frozenset(f.text for f in fields if f.path == field.path) for _, fields in parsed]
        chosen.append(_word(winner, Piece(field.text, *_extent(field)), tokens, labels))
    return chosen


def _word(
    winner: Completion,
    unit: Piece,
    tokens: Sequence[int],
    opinions: Sequence[frozenset[str]],
    beyond: Collection[int] = (),
) -> tuple[Piece, Subject]:
    """`unit.text` is the form in which the word is looked for among the rivals' `opinions`."""
    statement = words.with_denial(winner.text, unit.start, unit.end, beyond)
    subject = Subject(
        "word",
        [statement],
        logprobs=[winner.logprobs[token] for token in tokens],
        attention=np.mean([winner.to_steps[token] for token in tokens], axis=0),
        first_token=max(tokens[0] - winner.stream.reasoning_tokens, 0),
        stems=frozenset([unit.text]),
        rivals=opinions,
    )
    return Piece(statement, unit.start, unit.end), subject


def _free_tokens(winner: Completion, start: int, end: int) -> list[int]:
    return [token for token in winner.stream.tokens_of(start, end) if not winner.forced[token]]


def _units(field: Field) -> list[Piece]:
    """A longer string's content words by their stems, and any other value whole: in a label such
    as "not safe", the model's one choice may be a word with no content."""
    is_phrase = field.is_string and len(field.text.split()) > _LABEL_WORDS
    inside = words.content_words(field.text) if is_phrase else []
    whole = Piece(field.text.casefold(), *_extent(field))
    keys = words.asserted(field.text)
    return [Piece(keys[w.start], field.start + w.start, field.start + w.end) for w in inside] or [
        whole
    ]


def _extent(field: Field) -> tuple[int, int]:
    """The value's place in the text. That of an empty string is its quotes."""
    return (field.start, field.end) if field.text else (field.start - 1, field.end + 1)
