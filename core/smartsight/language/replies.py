"""Questions with a closed set of answers, and which one a reply gives."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from smartsight.language import words

_LEAD = r"\W*(?:(?:the )?(?:correct |best |final )?answer(?: is)?\W+)?"
# A bare "no" that runs on, as in "No one is there", is not a verdict. Nor is a "yes" that
# is itself asked, or that is offered together with "no".
_YES_NO = re.compile(
    rf"{_LEAD}(?:(yes)\b(?![*_\"']*(?:\?|(?: or | and |\s*/\s*)[*_\"']*no\b))"
    r"|no(?=\s*(?:$|[^\w\s-]|\n)|\s+(?:-|(?:it|there|the|he|she|they|I)\b)))",
    re.IGNORECASE,
)
_POLAR = re.compile(
    r"\W*(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would)\b", re.IGNORECASE
)
_WANTS_MORE = re.compile(
    r"(?:^\W*|, (?:and )?|\band )(?:what|who|which|where|when|why|how)\b"
    r"|\bor\b(?! not?\b)|^\W*(?:can|could|will|would) you (?!see\b|tell (?:me )?(?:if|whether))",
    re.IGNORECASE,
)
_VIDEO_DOES_NOT = re.compile(
    r"\W*(?:the|this) (?:video|clip|footage) (?:does|did)(?: not|n.t) ", re.IGNORECASE
)
_NOT_BY_PRESENCE = re.compile(
    r"\b(?:false|untrue|incorrect|wrong|missing|absent|least|fewest|unlikely"
    r"|first|last|next|before|after|order|sequence|beginning|end)\b",
    re.IGNORECASE,
)
_STANDS_ALONE_WORDS = 5
_DIRECTIONS = "on off up down in out above below under over before after".split()
_LISTED = re.compile(r"(?:^|(?<=\s))\(?([A-Z])[.):]\s+")
_LETTER = re.compile(rf"(?i:{_LEAD}(?:option )?)\(?([A-Z])(?=\s*$|[.):,*\n<])")
_CONCLUSION = re.compile(r"<answer>|\banswer(?: is\b|:)", re.IGNORECASE)


def verdict(question: str, reply: str) -> bool | None:
    """Whether a reply says yes or no; None if it is another kind of answer."""
    asked = words.asked(question)
    match = _YES_NO.match(reply) or _YES_NO.match(_conclusion(reply))
    if _WANTS_MORE.search(asked):  # then "Yes, ..." only leads up to the answer
        return bool(match[1]) if match and not words.content_words(reply) else None
    if match:
        return bool(match[1])
    if not _POLAR.match(asked) or words.is_negated(asked):
        return None
    if _VIDEO_DOES_NOT.match(reply):
        return False
    # "There is a dog." and "There is no dog." repeat the question and add nothing.
    opening = "".join(sentence.text for sentence in words.sentences(reply)[:1])
    return not words.is_negated(opening) if _gist(opening) == _gist(asked) != set() else None


def asks_what_is_seen(question: str, choices: Sequence[str]) -> bool:
    """False where the choice that best fits the video need not be the right one, as under "Which
    is missing?" or "What comes first?", or with "None of these" among the choices."""
    asked = words.asked(question)
    denies = any(words.is_negated(choice) and len(choice.split()) < 5 for choice in choices)
    return not (denies or words.is_negated(asked) or _NOT_BY_PRESENCE.search(asked))


def as_statements(question: str, answers: Sequence[str]) -> list[str]:
    """A short answer, such as "Red.", needs its question to mean anything."""
    if any(len(answer.split()) >= _STANDS_ALONE_WORDS for answer in answers):
        return list(answers)
    return [f"{question} {answer}".strip() for answer in answers]


def offer(choices: Sequence[str], instruction: str = "Answer with the letter.") -> str:
    """What follows a question that has these choices."""
    lines = (f"{LETTERS[n]}. {' '.join(choice.split())}" for n, choice in enumerate(choices))
    return "\n".join(["", *lines, instruction])


def listed_choices(question: str) -> list[str]:
    """The options that a question lists as A, B and so on, if it has at least two."""
    marks: list[re.Match[str]] = []
    for mark in _LISTED.finditer(question):
        if mark[1] == "A":
            marks = [mark]
        elif marks and LETTERS.index(mark[1]) == len(marks):
            marks.append(mark)
    if len(marks) < 2:
        return []
    ends = [*(mark.start() for mark in marks[1:]), len(question)]
    listed = [
        question[mark.end() : end].partition("\n")[0].strip(" ,;\r")
        for mark, end in zip(marks, ends, strict=True)
    ]
    return [] if listed[0].endswith("?") else listed  # a list of questions


def chosen(reply: str, choices: Sequence[str]) -> int | None:
    """The choice that a reply names by its text or its letter."""
    texts = [plain(choice) for choice in choices]
    for part in (reply, _conclusion(reply)):
        if plain(part) and plain(part) in texts:
            return texts.index(plain(part))
        if (match := _LETTER.match(part)) and match[1] in LETTERS[: len(choices)]:
            return LETTERS.index(match[1])
    return None


def _conclusion(reply: str) -> str:
    """What follows the last "answer is" or "Answer:" of a reply that reasons first."""
    return _CONCLUSION.split(reply)[-1].replace("</answer>", "")


def _gist(sentence: str) -> set[str]:
    sentence = re.sub(r"\bin (?:the|this) (?:video|clip)", "", sentence)
    return {words.stem(word.text) for word in words.content_words(sentence, _DIRECTIONS)}


def plain(text: str) -> str:
    """Without the case, spacing and full stop in which two equal answers may differ."""
    return " ".join(text.casefold().split()).rstrip(".")
