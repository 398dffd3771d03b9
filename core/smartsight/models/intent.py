"""What a question or a claim wants, by a linear classifier on a sentence encoder's states."""

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, get_args

import torch
from torch import Tensor

from smartsight.models.sentences import SentenceEncoder, load_sentence_encoder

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

_RIDGE = 0.3
# These turn the fit's scores, from about 0 to 1, into chances.
_FORM_SHARPNESS = 7
_SOURCE_SHARPNESS = 4


@dataclass(frozen=True)
class Intent:
    forms: dict[Form, float]  # each one's chance
    told: float  # the chance that the answer is in words, spoken or written, and not in the picture
    place: Place = "anywhere"


class IntentClassifier:
    """It learns from `intents.txt` and `places.txt` as it loads, so any sentence encoder serves."""

    def __init__(self, encoder: SentenceEncoder) -> None:
        self.encoder = encoder
        texts, labels = _examples("intents.txt")
        placed, places = _examples("places.txt")
        vectors = self._vectors(texts + placed)
        self._forms = _Ridge(vectors[: len(texts)], labels, (*FORMS, "seen", "told"))
        self._places = _Ridge(vectors, [["anywhere"]] * len(texts) + places, PLACES)

    def intent(self, text: str) -> Intent:
        vector = self._vectors([text])
        forms, sources = self._forms.scores(vector).split([len(FORMS), 2])
        chances = (_FORM_SHARPNESS * forms).softmax(0).tolist()
        _, told = (_SOURCE_SHARPNESS * sources).softmax(0).tolist()
        # The places pool their evidence against "anywhere", which has far more examples.
        places = self._places.scores(vector)
        place = PLACES[1 + int(places[1:].argmax())] if places[0] < 0.5 else "anywhere"
        return Intent(dict(zip(FORMS, chances, strict=True)), told, place)

    def _vectors(self, texts: Sequence[str]) -> Tensor:
        # Use torch, because NumPy's threads would compete with the models' for the cores.
        return torch.from_numpy(self.encoder.wordings(texts)).double()


class _Ridge:
    """Ridge regression from vectors to 1 for each label that an example has, and 0 for the rest."""

    def __init__(self, vectors: Tensor, labels: Sequence[list[str]], names: Sequence[str]) -> None:
        self._mean = vectors.mean(0)
        self._scale = (vectors.std(0) + 1e-9) * vectors.shape[1] ** 0.5
        inputs = self._standardised(vectors)
        targets = inputs.new_tensor([[name in some for name in names] for some in labels])
        kernel = inputs @ inputs.T + _RIDGE * torch.eye(len(inputs))
        self._weights = inputs.T @ torch.linalg.solve(kernel, targets)

    def scores(self, vector: Tensor) -> Tensor:
        scores: Tensor = (self._standardised(vector) @ self._weights)[0]
        return scores

    def _standardised(self, vectors: Tensor) -> Tensor:
        return torch.nn.functional.pad((vectors - self._mean) / self._scale, (0, 1), value=1)


def load_classifier(name: str, device: torch.device, local_files_only: bool) -> IntentClassifier:
    return IntentClassifier(load_sentence_encoder(name, device, local_files_only))


def _examples(file_name: str) -> tuple[list[str], list[list[str]]]:
    """Each example's text, and the labels in the heading above it."""
    texts = []
    labels = []
    for line in (files(__package__) / file_name).read_text("utf-8").splitlines():
        if line.startswith("["):
            heading = line.strip("[]").split()
        elif line and not line.startswith("#"):
            texts.append(line)
            labels.append(heading)
    return texts, labels
