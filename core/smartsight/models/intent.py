"""What a question or a claim wants, by a linear classifier on a sentence encoder's states."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, get_args

import safetensors.torch
import torch
from torch import Tensor

from smartsight.language import statements, words
from smartsight.models import ridge, tagging
from smartsight.models.sentences import SentenceEncoder, load_sentence_encoder
from smartsight.trace import Sort

Form = Literal[
    "detail",  # something about one part of the video
    "whole",  # something about all of it
    "whether",  # whether a thing is there at some time
    "throughout",  # whether a thing holds at all times, as a denial must
    "when",  # where in the video a thing is
    "duration",  # how long it lasts
    "length",  # how long the video is
]
FORMS: tuple[Form, ...] = get_args(Form)
Place = Literal[
    "anywhere",  # it names no place in the video
    "start",
    "end",
    "at",  # a time that it gives, or the range between two
    "after",  # a time that it gives
    "before",
    "elsewhere",  # such as the third slide
]
PLACES: tuple[Place, ...] = get_args(Place)

SORTS: tuple[Sort, ...] = tuple(
    sort for sort in get_args(Sort) if sort not in ("follow-up", "unknown")
)

# These turn the fit's scores, from about 0 to 1, into chances.
_FORM_SHARPNESS = 7
_SOURCE_SHARPNESS = 4
_MAY_BE = 0.25
_SAMPLE = "Which of the two is missing?"  # an encoder is known by its vector for this
_TAGS = {"premises": ("presumed",), "statements": statements.TAGS, "denials": ("denied",)}

Heads = dict[str, Tensor]


@dataclass(frozen=True)
class Intent:
    forms: dict[Form, float]  # each one's chance
    told: float  # the chance that the answer is in words, spoken or written, and not in the picture
    place: Place = "anywhere"
    sort: Sort = "presence"
    may_be_absence: bool = False  # even if another sort is likelier
    wants_more: bool = False  # than a yes or a no
    may_lean: bool = False  # on an earlier turn, as "Was it cancelled?" does


class IntentClassifier:
    """The default encoder's heads are shipped. Any other's are fitted as it loads."""

    def __init__(self, encoder: SentenceEncoder) -> None:
        self.encoder = encoder
        self.heads = shipped_heads()
        sample, known = _vectors(encoder, [_SAMPLE]), self.heads["sample"]
        if sample.shape != known.shape or not torch.allclose(sample, known, atol=1e-3):
            self.heads = fit_heads(encoder)

    def intent(self, text: str) -> Intent:
        vector = _vectors(self.encoder, [text])
        forms, places, sorts = (
            ridge.scores(vector, self.heads[name])[0] for name in ("forms", "places", "sorts")
        )
        chances = (_FORM_SHARPNESS * forms[: len(FORMS)]).softmax(0).tolist()
        _, told = (_SOURCE_SHARPNESS * forms[len(FORMS) :]).softmax(0).tolist()
        return Intent(
            forms=dict(zip(FORMS, chances, strict=True)),
            told=told,
            # The places pool their evidence against "anywhere", which has far more examples.
            place=PLACES[1 + int(places[1:].argmax())] if places[0] < 0.5 else "anywhere",
            sort=SORTS[int(sorts[: len(SORTS)].argmax())],
            may_be_absence=bool(sorts[SORTS.index("absence")] > _MAY_BE),
            wants_more=bool(sorts[-2] > 0.5),
            may_lean=bool(sorts[-1] > _MAY_BE),
        )

    def are_things(self, choices: Sequence[str]) -> bool:
        """Whether each choice could be looked for in the picture, as "None of these" cannot."""
        scores = ridge.scores(_vectors(self.encoder, choices), self.heads["choices"])
        return bool((scores > 0.5).all())

    def presumed(self, question: str) -> list[str]:
        """For "What colour is the man's hat?", they are "man" and "hat"."""
        found = self._phrases(question, "premises")
        return list(dict.fromkeys(text.strip() for tag, text in found if tag))

    def as_statement(self, question: str) -> str | None:
        """For "Does the man fall?", it is "The man falls."."""
        return statements.as_statement(self._phrases(question, "statements"))

    def beyond_denials(self, text: str) -> frozenset[int]:
        """The places in a text that no denial reaches, as in the verb of "A man with no hat runs.".

        It is empty for a text that denies nothing.
        """
        places: set[int] = set()
        for sentence in words.sentences(text):
            if words.is_negated(sentence.text):
                start = sentence.start
                for tag, phrase in self._phrases(sentence.text, "denials"):
                    places.update(() if tag else range(start, start + len(phrase)))
                    start += len(phrase)
        return frozenset(places)

    def _phrases(self, text: str, name: str) -> list[tuple[str, str]]:
        return tagging.phrases(text, self.encoder, self.heads[name], _TAGS[name])


def load_classifier(name: str, device: torch.device, local_files_only: bool) -> IntentClassifier:
    return IntentClassifier(load_sentence_encoder(name, device, local_files_only))


def shipped_heads() -> Heads:
    return safetensors.torch.load((files(__package__) / "heads.safetensors").read_bytes())


def fit_heads(encoder: SentenceEncoder) -> Heads:
    """From the files in `examples`. `tools/fit_heads.py` saves the default encoder's."""
    texts, labels = ridge.read_examples("intents")
    placed, places = ridge.read_examples("places")
    vectors = _vectors(encoder, texts + placed)
    heads = {
        "sample": _vectors(encoder, [_SAMPLE]),
        "forms": ridge.fit(vectors[: len(texts)], labels, (*FORMS, "seen", "told")),
        "places": ridge.fit(vectors, [["anywhere"]] * len(texts) + places, PLACES),
    }
    heads |= {name: tagging.fit(encoder, name, tags) for name, tags in _TAGS.items()}
    for name, names in (("sorts", (*SORTS, "more", "leans")), ("choices", ("thing",))):
        texts, labels = ridge.read_examples(name)
        heads[name] = ridge.fit(_vectors(encoder, texts), labels, names)
    return heads


def _vectors(encoder: SentenceEncoder, texts: Sequence[str]) -> Tensor:
    return torch.from_numpy(encoder.wordings(texts))
