"""Searching what is said: a text's terms, and how much of a query they cover."""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping

from smartsight.language import words

# A question uses these to point at speech, which seldom contains them.
_ABOUT_SPEECH = words.stems(
    "say said tell told mention talk speak spoke speaker narrator according explain discuss"
)
_CERTAIN = 0.9  # below 1, so that the frames still rank equal texts
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")


def terms(text: str) -> frozenset[str]:
    """English stems without accents, and pairs of characters in scripts that have no spaces."""
    text = text.encode(errors="replace").decode()
    pairs = (
        run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(max(len(run) - 1, 1))
    )
    spaced = unicodedata.normalize("NFKD", _UNSPACED.sub(" ", text))
    return words.stems("".join(c for c in spaced if not unicodedata.combining(c))).union(pairs)


def query_terms(query: str) -> frozenset[str]:
    found = terms(query)
    return found - _ABOUT_SPEECH or found


def weights(counts: Mapping[str, int], texts: int) -> dict[str, float]:
    """Of terms that occur in so many of `texts` texts: 1 for a term in one text or none."""
    rarest = math.log(2 + texts)
    return {term: math.log(2 + texts / max(count, 1)) / rarest for term, count in counts.items()}


def relevance(weighted: Mapping[str, float], found: Collection[str]) -> float:
    """Half of a query is relevant, and a third is not. Nor is one common word."""
    if not (matched := sum(weight for term, weight in weighted.items() if term in found)):
        return 0.0
    share: float = (matched / sum(weighted.values())) ** 1.5
    return _CERTAIN * share * min(matched, 1) ** 2
