"""A question in the word order of a statement, so that both are judged on the same words."""

import re
from collections.abc import Sequence

TAGS = "lead", "aux", "subject", "verb", "tail"


def as_statement(parts: Sequence[tuple[str, str]]) -> str | None:
    """From a question's phrases, each with its tag. None if they are not in a question's order."""
    # Only an opening such as "Is it true that" and a closing "or not" are left out.
    kept = [part for at, part in enumerate(parts) if part[0] != "tail" or at < len(parts) - 2]
    tags = [tag for tag, _ in kept]
    texts = [text for _, text in kept]
    if tags[:2] == ["lead", "subject"] and len(texts[0].split()) == 1:
        tags[0] = "aux"
    if has_lead := tags[:1] == ["lead"]:
        del tags[0], texts[0]
    if tags[:2] == ["aux", "subject"] and texts[0][-1].isspace():  # so not "Isn't"
        aux = texts[0].lower()
        # In "Does he not wave?", the verb keeps its "does".
        if aux in ("do ", "does ") and "verb" in tags and "not " not in texts:
            at = tags.index("verb")
            texts[at] = _third_person(texts[at]) if aux == "does " else texts[at]
            aux = ""
        texts[:2] = f"{texts[1].strip()} ", aux
    elif not has_lead or tags[:1] == ["aux"]:
        return None
    text = re.sub(r"\bany(?=one\b|body\b|thing\b)", "some", "".join(texts).strip(" ,.?"))
    return f"{text[0].upper()}{text[1:]}." if text else None


def _third_person(verb: str) -> str:
    first, space, rest = verb.partition(" ")
    if first == "have":
        return f"has{space}{rest}"
    first = re.sub(r"(?<=[^aeiou])y$", "ie", re.sub(r"(s|x|z|ch|sh|o)$", r"\1e", first))
    return f"{first}s{space}{rest}"
