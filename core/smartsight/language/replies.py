"""Questions with a closed set of answers, and which one a reply gives."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

_LEAD = r"\W*(?:(?:the )?(?:correct |best |final )?answer(?: is)?\W+)?"
# A bare "no" that runs on, as in "No one is there", is not a verdict. Nor is a "yes" that
# is itself asked, or that is offered together with "no".
_YES_NO = re.compile(
    rf"{_LEAD}(?:(yes)\b(?![*_\"']*(?:\?|(?: or | and |\s*/\s*)[*_\"']*no\b))"
    r"|no(?=\s*(?:$|[^\w\s-]|\n)|\s+(?:-|(?:it|there|the|he|she|they|I)\b)))",
    re.IGNORECASE,
)
_STANDS_ALONE_WORDS = 5
_LISTED = re.compile(r"(?:^|(?<=\s))\(?([A-Z])[.):]\s+")
_LETTER = re.compile(rf"(?i:{_LEAD}(?:option )?)\(?([A-Z])(?=\s*$|[.):,*\n<])")
_CONCLUSION = re.compile(r"<answer>|\banswer(?: is\b|:)", re.IGNORECASE)


def verdict(reply: str) -> bool | None:
    """The yes or no that a reply spells out, at its start or as its conclusion."""
    match = _YES_NO.match(reply) or _YES_NO.match(_conclusion(reply))
    return bool(match[1]) if match else None


def after_verdict(reply: str) -> str:
    match = _YES_NO.match(reply)
    return reply[match.end() :].lstrip(" ,.!:;-*\n") if match else reply


def as_statements(question: str, answers: Sequence[str]) -> list[str]:
    """A short answer, such as "Red.", needs its question to mean anything."""
    if any(len(answer.split()) >= _STANDS_ALONE_WORDS for answer in answers):
        return list(answers)
    return [f"{question} {answer}".strip() for answer in answers]


def offer(choices: Sequence[str], instruction: str = "Answer with the letter.") -> str:
    """What follows a question that has these choices."""
    lines = (f"{LETTERS[n]}. {' '.join(choice.split())}" for n, choice in enumerate(choices))
    return "\n".join(["", *lines, instruction])


def without_choices(question: str) -> str:
    return question[: _marks(question)[0].start()] if listed_choices(question) else question


def listed_choices(question: str) -> list[str]:
    """The options that a question lists as A, B and so on, if it has at least two."""
    if len(marks := _marks(question)) < 2:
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


def _marks(question: str) -> list[re.Match[str]]:
    marks: list[re.Match[str]] = []
    for mark in _LISTED.finditer(question):
        if mark[1] == "A":
            marks = [mark]
        elif marks and LETTERS.index(mark[1]) == len(marks):
            marks.append(mark)
    return marks


def _conclusion(reply: str) -> str:
    """What follows the last "answer is" or "Answer:" of a reply that reasons first."""
    return _CONCLUSION.split(reply)[-1].replace("</answer>", "")


def plain(text: str) -> str:
    """Without the case, spacing and full stop in which two equal answers may differ."""
    return " ".join(text.casefold().split()).rstrip(".")
