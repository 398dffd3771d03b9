"""What is said or written in a video, as lines that are searched by meaning and by word."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from textwrap import wrap
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from smartsight.language import words
from smartsight.media.subtitles import Cue
from smartsight.models.sentences import SentenceEncoder
from smartsight.timeline import terms

Source = Literal["speech", "screen"]

_PAUSE_S = 2  # a sentence does not run on past a longer silence
_LONGEST_LINE = 240  # characters
_MOST_CUES = 4  # in one sentence
_NEIGHBOUR_S = 5
# A cosine of `_EVEN_COSINE` is a relevance of one half; see docs/long-videos.md.
_EVEN_COSINE = 0.42
_SLOPE = 10


class Passage(NamedTuple):
    """A line, with its neighbours, which may say who or what it is about."""

    source: Source
    line: Cue
    before: Cue | None
    after: Cue | None
    relevance: float
    heading: Cue | None = None  # the first row of its slide

    @property
    def cues(self) -> list[Cue]:
        return list(dict.fromkeys(filter(None, (self.heading, self.before, self.line, self.after))))

    @property
    def text(self) -> str:
        """A row of a slide holds only under its heading."""
        return _under(self.heading, self.line)


class Lines(NamedTuple):
    """One source's lines in order, as arrays that a file can hold."""

    spans_s: NDArray[np.float64]  # [N, 2]
    texts: NDArray[np.str_]
    terms: NDArray[np.str_]  # each line's, with spaces between them
    meanings: NDArray[np.float32]

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)

    def cues(self) -> list[Cue]:
        return [self._cue(at) for at in range(len(self.texts))]

    def passage(self, source: Source, at: int, relevance: float) -> Passage:
        line = self._cue(at)

        def neighbour(index: int) -> Cue | None:
            if not 0 <= index < len(self.texts):
                return None
            cue = self._cue(index)
            gap_s = max(cue.start_s - line.end_s, line.start_s - cue.end_s)
            # Rows of text belong together only if they are on screen together.
            return cue if gap_s < (_NEIGHBOUR_S if source == "speech" else 0) else None

        heading = self._cue(_first_row(self.spans_s, at)) if source == "screen" else None
        return Passage(source, line, neighbour(at - 1), neighbour(at + 1), relevance, heading)

    def typical_of(self, indices: NDArray[np.intp]) -> int:
        """The line that is closest in meaning to all of these. A greeting is close to none."""
        meanings = self.meanings[indices]
        weights = np.sqrt(np.char.str_len(self.texts[indices]))
        return int(indices[(weights * (meanings @ meanings.mean(0))).argmax()])

    def relevances(self, query: str, meaning: NDArray[np.float32]) -> NDArray[np.float64]:
        """From 0 to 1: each line's by its meaning or by its words, whichever is higher."""
        wanted = terms.query_terms(query)
        found = [wanted.keys() & line.split(" ") for line in self.terms.tolist()]
        rarity = terms.rarities(Counter(term for some in found for term in some), len(found))
        by_word = [terms.relevance(wanted, rarity, some) for some in found]
        return np.maximum(by_word, relevance_of_meaning(self.meanings @ meaning))

    def _cue(self, at: int) -> Cue:
        start_s, end_s = self.spans_s[at].tolist()
        return Cue(start_s, end_s, str(self.texts[at]))


def lines_of(cues: Iterable[Cue], source: Source, encoder: SentenceEncoder) -> Lines:
    listed = list(as_sentences(cues) if source == "speech" else cues)
    texts = [cue.text for cue in listed]
    spans_s = np.array([cue[:2] for cue in listed], np.float64).reshape(-1, 2)
    meanings = encoder.meanings(texts)
    searched = texts
    if source == "screen":  # a question may name a row alone, or its slide too
        searched = [_under(listed[_first_row(spans_s, at)], cue) for at, cue in enumerate(listed)]
        meanings += encoder.meanings(searched)
        meanings /= np.linalg.norm(meanings, axis=1, keepdims=True)
    found_by = np.array([" ".join(terms.terms(text)) for text in searched], np.str_)
    return Lines(spans_s, np.array(texts, np.str_), found_by, meanings)


def _first_row(spans_s: NDArray[np.float64], at: int) -> int:
    """The first of the rows that appeared together with this one."""
    first = at
    while first and spans_s[first - 1, 0] == spans_s[at, 0]:
        first -= 1
    return first


def _under(heading: Cue | None, row: Cue) -> str:
    return row.text if heading is None or heading == row else f"{heading.text}: {row.text}"


def relevance_of_meaning(cosines: NDArray[np.float32]) -> NDArray[np.float64]:
    chances: NDArray[np.float64] = expit(_SLOPE * (cosines.astype(np.float64) - _EVEN_COSINE))
    return chances


def as_sentences(cues: Iterable[Cue]) -> Iterator[Cue]:
    """Subtitles break where the screen is full, and Whisper where it likes. Meaning does not."""
    run: list[Cue] = []
    for cue in cues:
        if run and cue.start_s - run[-1].end_s > _PAUSE_S:
            yield from _sentences_in(run)
            run = []
        run.append(cue)
    yield from _sentences_in(run)


def _sentences_in(run: Sequence[Cue]) -> Iterator[Cue]:
    """A cue's time is shared evenly among its characters."""
    text = " ".join(cue.text for cue in run)
    ends = np.cumsum([len(cue.text) + 1 for cue in run])
    places = [
        at for cue, end in zip(run, ends, strict=True) for at in (end - len(cue.text) - 1, end - 1)
    ]
    times_s = [time_s for cue in run for time_s in cue[:2]]
    for sentence in words.sentences(text):
        start = sentence.start
        pieces = [sentence.text]
        breaks = [end for end in ends.tolist() if sentence.start < end < sentence.end]
        if len(breaks) >= _MOST_CUES:  # it has no full stops, so its cues are all there is to go by
            pieces = [text[a:b].strip() for a, b in pairwise([start, *breaks, sentence.end])]
        for piece in (part for whole in pieces for part in wrap(whole, _LONGEST_LINE)):
            start_s, end_s = np.interp([start, start + len(piece)], places, times_s).tolist()
            yield Cue(round(start_s, 2), round(max(start_s, end_s), 2), piece)
            start += len(piece) + 1
