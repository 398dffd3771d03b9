"""Whether an answer is right, by its labels."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

from smartsight.confidence.odds import RIGHT_SHARE
from smartsight.errors import LoadError
from smartsight.jobs.evaluation.items import Item
from smartsight.jobs.evaluation.records import Grade
from smartsight.language import replies, words
from smartsight.models.hub import one_load_at_a_time
from smartsight.models.sentences import load_sentence_encoder

DEFAULT_TAGGER = "en_core_web_lg"
# The embedding model, and the cosine at which two words match.
_MATCHING = {
    "content": ("sentence-transformers/all-MiniLM-L6-v2", 0.6),
    "vript-hal": ("sentence-transformers/all-mpnet-base-v2", 0.5),
}
_EXACT = {*words.NUMBERS, *words.COLOURS}  # their embeddings are too alike to tell them apart


class Grader:
    """`tagger` is the spaCy pipeline that Vript-HAL's rule finds nouns and verbs with."""

    def __init__(self, item: Item, tagger: str = DEFAULT_TAGGER) -> None:
        self._item = item
        self._tagger = tagger
        self._references = self._words(" . ".join(item.supporting_texts), "")

    def said(self, text: str) -> int | None:
        """The choice's index, or 1 for yes and 0 for no."""
        item = self._item
        if item.choices:
            return replies.chosen(text, item.choices)
        verdict = replies.verdict(text) if item.kind == "yes_no" else None
        return None if verdict is None else int(verdict)

    def grade(self, text: str) -> Grade:
        if self._item.kind != "open":
            return Grade(right=self.said(text) == self._item.truth)
        if not self._item.supporting_texts:
            return Grade(right=words.is_negated(text))
        claimed = self._words(text, self._item.question or "")
        matches = self._matches(claimed)
        precision = matches.any(1).double().mean().item() if claimed else 0.0
        recall = matches.any(0).double().mean().item() if self._references else 0.0
        if self._item.word_rule == "vript-hal":  # it counts one set of matches for both
            recall = int(matches.any(1).sum()) / max(len(self._references), 1)
        right = precision >= RIGHT_SHARE and not self._misplaces(text)
        return Grade(right=right, precision=precision, recall=recall, words=len(claimed))

    def supported(self, answer_words: Sequence[str]) -> list[bool]:
        spelt = [next((w.text for w in words.content_words(word)), word) for word in answer_words]
        return self._matches(spelt).any(1).tolist()

    def _misplaces(self, text: str) -> bool:
        """Whether it says "on the table" where every reference has another such word."""
        question = self._item.question or ""
        own = words.relation(text, question)
        wanted = [words.relation(each, question) for each in self._item.supporting_texts]
        return own is not None and all(each and each.text != own.text for each in wanted)

    def _words(self, text: str, question: str) -> list[str]:
        if self._item.word_rule == "content":
            found = [word.text for word in words.claimed_words(text, question)]
        else:
            tagger = _tagger(self._tagger)
            kept = (word.text for word in tagger(text) if word.pos_ in ("NOUN", "PROPN", "VERB"))
            # The benchmark takes each word's lemma out of its context.
            lemmas = (alone[0].lemma_ for alone in tagger.pipe(kept))
            found = [lemma for lemma in lemmas if lemma not in tagger.Defaults.stop_words]
        return list(dict.fromkeys(found))

    def _matches(self, claimed: Sequence[str]) -> Tensor:
        """Return whether each claimed word (a row) matches each reference word (a column)."""
        if not claimed or not self._references:
            return torch.zeros(len(claimed), len(self._references), dtype=torch.bool)
        name, threshold = _MATCHING[self._item.word_rule]
        embedder = _embedder(name)
        matches = embedder.embed(claimed) @ embedder.embed(self._references).T > threshold
        for row, word in zip(matches, claimed, strict=True):
            if self._item.word_rule == "content" and word in _EXACT:
                row.copy_(torch.tensor([word == reference for reference in self._references]))
        return matches


class _WordEmbedder:
    def __init__(self, name: str) -> None:
        with one_load_at_a_time.held():
            self._encoder = load_sentence_encoder(name, torch.device("cpu"), local_files_only=False)
        self._known: dict[str, Tensor] = {}

    def embed(self, texts: Sequence[str]) -> Tensor:
        if new := [text for text in dict.fromkeys(texts) if text not in self._known]:
            meanings = torch.from_numpy(self._encoder.meanings(new))
            self._known.update(zip(new, meanings, strict=True))
        return torch.stack([self._known[text] for text in texts])


_embedder = cache(_WordEmbedder)


@cache
def _tagger(name: str) -> Any:
    try:
        import spacy

        return spacy.load(name)
    except (ImportError, OSError) as error:
        raise LoadError(
            f"Vript-HAL's rule needs spaCy's {name!r}. Install smartsight-integrations[eval], "
            f"then run: python -m spacy download {name}"
        ) from error
