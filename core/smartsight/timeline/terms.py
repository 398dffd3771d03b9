"""Searching what is said: a text's terms, and how much of a query they cover."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

import snowballstemmer
from icu4py.breakers import WordBreaker

from smartsight.language.words import stem

VERSION = "3"  # a store whose terms were made another way makes them again

# A question uses these to point at speech, which seldom contains them.
_ABOUT_SPEECH = frozenset(
    map(
        stem,
        """say said tell told mention talk speak spoke speaker narrator according explain
        discuss""".split(),
    )
)
# A word counts in full up to 100 uses in a million words of English, and hardly at all from 1,600.
_RARE_ZIPF = 5.0
_COMMON_ZIPF = 6.2
_LEAST_WEIGHT = 0.03
_CERTAIN = 0.9  # below 1, so that the frames still rank equal texts
_ACCENTS = re.compile("[\u0300-\u036f]")
_PUNCTUATION = re.compile(r"[\x00-/:-`{-\x7f\u2019]+")  # what FTS5's ASCII tokenizer splits at
# Unicode does not decompose letters such as ł and œ, but their names give the plain letters.
_LATIN_NAME = re.compile(r"LATIN SMALL (?:LETTER|LIGATURE) (?:DOTLESS )?(\w\w?)(?: WITH .+)?")
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?!\d))")
_ARABIC = re.compile("[\u0600-\u06ff]")
_ARABIC_ARTICLE = re.compile("^(?:\u0627\u0644)+(?=..)")
_HAN = re.compile("[\u3400-\u9fff]+")
_KATAKANA = re.compile("[\u30a1-\u30ff]+")
_HANGUL = re.compile("[\uac00-\ud7af]+")


def terms(text: str) -> frozenset[str]:
    """What a text can be found by: its words' stems, and the words that longer ones contain."""
    found = set()
    for word in _words(text):
        found.add(_term(word))
        found.update(_KATAKANA.findall(word))
        for run in _HAN.findall(word):
            found.update(run[start:end] for start, end in combinations(range(len(run) + 1), 2))
        if _HANGUL.fullmatch(word):  # Korean joins a particle to the end of its noun
            found.update(word[:end] for end in range(1, len(word)))
    return frozenset(found)


def query_terms(query: str) -> dict[str, float]:
    """Each term, with how much it tells. No word is dropped, for "Will" and "May" are names too."""
    from wordfreq import zipf_frequency  # it is slow to import, and a silent clip needs none of it

    weights = {}
    for word in _words(query):
        rarity = (_COMMON_ZIPF - zipf_frequency(word, "en", "small")) / (_COMMON_ZIPF - _RARE_ZIPF)
        weight = 0 if stem(word) in _ABOUT_SPEECH else min(rarity, 1)
        weights[_term(word)] = max(weight, _LEAST_WEIGHT)
    return weights


def rarities(counts: Mapping[str, int], texts: int) -> dict[str, float]:
    """Of terms that occur in so many of `texts` texts: 1 for a term in one text or none."""
    rarest = math.log(2 + texts)
    return {term: math.log(2 + texts / max(count, 1)) / rarest for term, count in counts.items()}


def relevance(
    query: Mapping[str, float], rarity: Mapping[str, float], found: Collection[str]
) -> float:
    """From 0 to 1. A text with half of the query's weight passes the default `min_relevance`.

    A match counts for less if it is only on terms that much of the library has.
    """
    if not (matched := [term for term in query if term in found]):
        return 0.0
    weights = {term: weight * rarity.get(term, 1) for term, weight in query.items()}
    share = sum(weights[term] for term in matched) / sum(weights.values())
    heaviest = max(query.values())
    evidence = min(sum(weights[term] for term in matched) / heaviest, 1)
    return float(_CERTAIN * share**1.5 * evidence**2)


def _term(word: str) -> str:
    """Arabic joins its article to the noun, and often leaves out the marks on its letters."""
    if not _ARABIC.match(word):
        return stem(word)
    from wordfreq.preprocess import remove_marks

    # The stemmer alone gives some nouns another stem when they have the article.
    bare = _ARABIC_ARTICLE.sub("", remove_marks(unicodedata.normalize("NFD", word)))
    return str(snowballstemmer.stemmer("arabic").stemWord(bare)) or word


def _plain_letter(letter: re.Match[str]) -> str:
    name = _LATIN_NAME.fullmatch(unicodedata.name(letter[0], ""))
    return name[1].lower() if name else letter[0]


def _words(text: str) -> Iterator[str]:
    """By Unicode's rules and ICU's dictionaries, in lower case and without accents."""
    text = unicodedata.normalize("NFKD", text.encode(errors="replace").decode()).casefold()
    text = re.sub("[\u00e0-\u02af]", _plain_letter, _THOUSANDS_COMMA.sub("", text))
    for token in WordBreaker(unicodedata.normalize("NFC", _ACCENTS.sub("", text)), "und"):
        pieces = [p for p in _PUNCTUATION.split(token) if any(c.isalnum() for c in p)]
        # The lone letter in "l'école", "O'Brien" or "it's" is no word.
        yield from [p for p in pieces if len(p) > 1 or p.isdigit()] or pieces
