"""What a question or a claim wants, by a linear classifier on a sentence encoder's states."""

from dataclasses import dataclass
from importlib.resources import files
from typing import Literal, get_args

import numpy as np
import torch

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

_RIDGE = 0.3
# These turn the fit's scores, from about 0 to 1, into chances.
_FORM_SHARPNESS = 7
_SOURCE_SHARPNESS = 4


@dataclass(frozen=True)
class Intent:
    forms: dict[Form, float]  # each one's chance
    told: float  # the chance that the answer is in words, spoken or written, and not in the picture


class IntentClassifier:
    """It learns from `intents.txt` as it loads, so it works with any sentence encoder."""

    def __init__(self, encoder: SentenceEncoder) -> None:
        self.encoder = encoder
        texts, targets = _examples()
        # Use torch, because NumPy's threads would compete with the models' for the cores.
        vectors = torch.from_numpy(encoder.wordings(texts)).double()
        self._mean = vectors.mean(0)
        self._scale = (vectors.std(0) + 1e-9) * vectors.shape[1] ** 0.5
        inputs = self._standardised(vectors)
        kernel = inputs @ inputs.T + _RIDGE * torch.eye(len(inputs))
        self._weights = inputs.T @ torch.linalg.solve(kernel, torch.from_numpy(targets))

    def intent(self, text: str) -> Intent:
        vector = torch.from_numpy(self.encoder.wordings([text])).double()
        forms, sources = (self._standardised(vector) @ self._weights)[0].split([len(FORMS), 2])
        chances = (_FORM_SHARPNESS * forms).softmax(0).tolist()
        _, told = (_SOURCE_SHARPNESS * sources).softmax(0).tolist()
        return Intent(dict(zip(FORMS, chances, strict=True)), told)

    def _standardised(self, vectors: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.pad((vectors - self._mean) / self._scale, (0, 1), value=1)


def load_classifier(name: str, device: torch.device, local_files_only: bool) -> IntentClassifier:
    return IntentClassifier(load_sentence_encoder(name, device, local_files_only))


def _examples() -> tuple[list[str], np.ndarray]:
    """Each example's text, and a row that marks its form and its source."""
    texts = []
    targets = []
    for line in (files(__package__) / "intents.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            labels = line.strip("[]").split()
        elif line and not line.startswith("#"):
            texts.append(line)
            targets.append([label in labels for label in (*FORMS, "seen", "told")])
    return texts, np.array(targets, np.float64)
