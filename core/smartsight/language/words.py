"""The words and sentences of a text, and how far two texts share them."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from statistics import fmean
from typing import NamedTuple

import snowballstemmer

NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve".split()
COLOURS = "red orange yellow green blue purple pink brown black white".split()
_NEGATIONS = "no not never none nobody nothing neither nor without cannot except".split()
_GRAMMAR = """
    a an the this that these those some any each every all both either other another such same i me
    my we us our you your he him his she her hers it its they them their theirs there here myself
    himself herself itself themselves someone something anyone anything who whom whose what which
    when where why how am is are was were be been being do does did doing done has have had having
    can could may might must shall should will would and or but so yet if then than as because
    while although though whether until of in at by for from to with within about throughout
    during via also very just only too quite rather more
    most much many few further again still even well now yes
    """.split()
# Before an answer's first new word, one of these is part of the answer: "under the table".
_RELATIONS = """
    on upon into onto above below over under up down out off through across along around between
    among against before after towards toward
    """.split()
# These speak of the video or the answer, and state nothing that could be seen in it.
_FRAMING = """
    video videos clip clips footage frame frames image images scene scenes show shows shown showing
    showcase showcases showcasing feature features featuring featured depict depicts depicted
    depicting capture captures captured capturing appear appears appearing seem seems seen visible
    happen happens happening describe answer likely possibly suggesting indicating includes
    including
    """.split()
_OF_A_BLANK_SCREEN = """
    screen background color colour solid plain blank empty dark bright gray grey noise static
    pattern pixel random zero uniform entire completely display
    """.split()
_EMPTY = frozenset(_GRAMMAR + _RELATIONS + _FRAMING + _NEGATIONS)
_WORD = re.compile(r"([^\W_]+)(?:['\u2019]([^\W_]+))?")
_SENTENCE_END = re.compile(
    r"(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|vs))(?<!\b(?:Mrs|etc|e\.g|i\.e))"
    r"[.!?]+[\"')\u201d]*(?=\s)|\n"
)
_CLAUSE_END = re.compile(r"[.,;:!?\n]|\b(?:but|and|while)\b")
_ALTERNATIVES = re.compile(r"(\w+),? or (?:(?:an?|the) )?(?!not?\b)(\w+)")
_LONGEST_REQUEST = 300  # characters
_SPELT = {str(value): word for value, word in enumerate(NUMBERS)}


class Piece(NamedTuple):
    """`text` stands at `start:end` in a longer text."""

    text: str
    start: int
    end: int


def content_words(text: str, also: Collection[str] = ()) -> list[Piece]:
    """The words that state something, in lower case, with small numbers spelt out."""
    found = []
    for match in _WORD.finditer(text):
        word = match[1].lower()
        if (word not in _EMPTY or word in also) and match[2] != "t":
            found.append(Piece(_SPELT.get(word, word), *match.span(1)))
    return found


def claimed_words(answer: str, question: str) -> list[Piece]:
    """An answer's new words; all its content words, if the question supplied them all."""
    return new_words(answer, question) or content_words(answer)


def new_words(answer: str, question: str) -> list[Piece]:
    """The content words that the question did not supply, or offered only as "this or that"."""
    offered = _offered(question)
    given = stems(question)
    found = content_words(answer, offered)
    return [word for word in found if word.text in offered or stem(word.text) not in given]


def with_denial(text: str, start: int, end: int, beyond: Collection[int] = ()) -> str:
    """Return `text[start:end]` in lower case, with "not " in front if a denial reaches it.

    A denial reaches the end of its clause, but for the places that are `beyond` it.
    """
    clause = _CLAUSE_END.split(text[max(start - 80, 0) : start])[-1]
    word = text[start:end].lower()
    return f"not {word}" if start not in beyond and is_negated(clause) else word


def relation(answer: str, question: str) -> Piece | None:
    """For "It is under the table.", the word "under" and the place of the "table" that it marks."""
    if not question or not (new := new_words(answer, question)):
        return None
    clause = _CLAUSE_END.split(answer[: new[0].start])[-1]
    given = {match[1] for match in _WORD.finditer(question.lower())}
    before = [match[1] for match in _WORD.finditer(clause.lower())]
    found = [word for word in before if word in _RELATIONS and word not in given]
    return new[0]._replace(text=found[-1]) if found else None


def asserted(text: str, question: str = "", beyond: Collection[int] = ()) -> dict[int, str]:
    """Each content word's stem by its place, marked so that "no dog" does not agree with "dog",
    nor "under the table" with "on the table"."""
    keys = {word.start: stem(word.text) for word in content_words(text, _offered(question))}
    if marked := relation(text, question):
        keys[marked.start] = f"{marked.text} {keys[marked.start]}"
    return {start: with_denial(text, start, start, beyond) + key for start, key in keys.items()}


def assertions(text: str, question: str = "", beyond: Collection[int] = ()) -> frozenset[str]:
    return frozenset(asserted(text, question, beyond).values())


def sentences(text: str) -> list[Piece]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    found = []
    for start, end in zip([0, *ends], [*ends, len(text)], strict=True):
        sentence = text[start:end]
        numbers_a_list = re.fullmatch(r"\s*\d+\.", sentence) and text[end : end + 1] == " "
        if _WORD.search(sentence) and not numbers_a_list:
            start += len(sentence) - len(sentence.lstrip())
            found.append(Piece(sentence.strip(), start, start + len(sentence.strip())))
    return found


def asked(prompt: str) -> str:
    """The last question in a prompt. With no question mark, any sentence may hold the request."""
    found = [sentence.text for sentence in sentences(prompt)]
    whole = " ".join(found)[-_LONGEST_REQUEST:]
    return next((text for text in reversed(found) if "?" in text[-2:]), whole)


def names_a_thing(text: str) -> bool:
    """Whether it asserts more than a blank or noisy screen could show."""
    blank = set(map(stem, _OF_A_BLANK_SCREEN + COLOURS))
    return any(key not in blank and not key.startswith("not ") for key in assertions(text))


def is_negated(text: str) -> bool:
    return any(m[1].lower() in _NEGATIONS or m[2] == "t" for m in _WORD.finditer(text))


@lru_cache(maxsize=2**14)
def stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word))  # a stemmer is not thread-safe


def stems(text: str) -> frozenset[str]:
    return frozenset(stem(word.text) for word in content_words(text))


def agreement(claims: Collection[str], others: Sequence[Collection[str]]) -> float:
    """The mean F1 between one set of assertions and each of the others."""
    return fmean(
        2 * sum(word in other for word in claims) / max(len(claims) + len(other), 1)
        for other in others
    )


def _offered(question: str) -> set[str]:
    pairs = _ALTERNATIVES.findall(asked(question).lower())
    return {_SPELT.get(word, word) for pair in pairs for word in pair} if "?" in question else set()
