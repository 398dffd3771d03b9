"""What a candidate asserts, as prose or as JSON, in the units that signals are measured on."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from smartsight.decoding.draft import Draft
from smartsight.language import words
from smartsight.language.fields import Field, fields_of
from smartsight.language.words import Piece

_LABEL_WORDS = 3


@dataclass(frozen=True)
class Word:
    start: int
    end: int
    tokens: Sequence[int]  # those of its tokens that the model chose
    agreement: float | None  # the share of rivals that say it too


@dataclass(frozen=True)
class Claims:
    """Each statement is a sentence, or a JSON value read with its key."""

    statements: Sequence[Piece]
    words: Sequence[Word]


def in_prose(draft: Draft, rivals: Sequence[Draft], question: str) -> Claims:
    text = draft.stream.text
    asserted = [words.assertions(rival.stream.text, question) for rival in rivals]
    found = []
    for word in words.claimed_words(text, question):
        tokens = draft.stream.tokens_of(word.start, word.end)
        place = tokens[0] - draft.stream.reasoning_tokens
        key = words.assertion(text, word)
        # A rival that was stopped before this place might yet have said the word. Where most were,
        # their silence tells nothing, and only their having said it already does.
        opinions = [
            stems
            for rival, stems in zip(rivals, asserted, strict=True)
            if rival.finish_reason or rival.answer_tokens > place
        ]
        if 2 * len(opinions) < len(rivals):
            opinions = (
                asserted if 2 * sum(key in stems for stems in asserted) >= len(rivals) else []
            )
        agreement = _share(key, opinions)
        found.append(Word(word.start, word.end, tokens, agreement))
    return Claims(words.sentences(text), found)


def in_json(draft: Draft, rivals: Sequence[Draft], chose_to_call: bool) -> Claims:
    """Keys, punctuation and values that the grammar forced assert nothing.

    With `chose_to_call`, a tool's name counts even as the only one, for prose was allowed too.
    """
    statements, found = [], []
    others = [(rival, fields_of(rival.stream.text) if rival.is_json else []) for rival in rivals]
    for field in fields_of(draft.stream.text):
        theirs = [
            {key for own in fields if own.path == field.path for key, _, _ in _units(own)}
            for rival, fields in others
            # One that paused before it came to this field has no opinion.
            if rival.finish_reason
            or not rival.is_json
            or any(f.path == field.path for f in fields[:-1])
        ]
        chosen = []
        for key, start, end in _units(field):
            tokens = _free_tokens(draft, start, end)
            if not tokens and chose_to_call and field.path == ("name",):
                tokens = list(draft.stream.tokens_of(0, 1))
            if tokens:
                chosen.append(Word(start, end, tokens, _share(key, theirs)))
        if not chosen and (free := _free_tokens(draft, *_extent(field))):  # a long label
            same = [{own.text for own in fields if own.path == field.path} for _, fields in others]
            chosen.append(Word(*_extent(field), free, _share(field.text, same)))
        if chosen:
            statements.append(Piece(field.statement, *_extent(field)))
            found += chosen
    return Claims(statements, found)


def _free_tokens(draft: Draft, start: int, end: int) -> list[int]:
    return [token for token in draft.stream.tokens_of(start, end) if not draft.forced[token]]


def _units(field: Field) -> list[Piece]:
    """A longer string's content words by their stems, and any other value whole: in a label such
    as "not safe", the model's one choice may be a word with no content."""
    is_phrase = field.is_string and len(field.text.split()) > _LABEL_WORDS
    inside = words.content_words(field.text) if is_phrase else []
    whole = Piece(field.text.casefold(), *_extent(field))
    return [
        Piece(words.assertion(field.text, w), field.start + w.start, field.start + w.end)
        for w in inside
    ] or [whole]


def _extent(field: Field) -> tuple[int, int]:
    """An empty string is its quotes."""
    return (field.start, field.end) if field.text else (field.start - 1, field.end + 1)


def _share(key: str, others: Sequence[frozenset[str] | set[str]]) -> float | None:
    return fmean(key in other for other in others) if others else None
