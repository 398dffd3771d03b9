"""The two small text models: what a sentence means, and whether one follows from another."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoModelForSequenceClassification, AutoTokenizer

from smartsight.base.threads import Lock
from smartsight.errors import ModelError
from smartsight.models.hub import for_weights, load_from_hub
from smartsight.models.loading import canonical_name, naming_errors, on_device, without_warnings
from smartsight.runtime.backends import Rounding, backend_for

_BATCH = 32
_MOST_TOKENS = 256
_LABELS = "entailment", "contradiction"


class _TextModel:
    """Thread-safe."""

    def __init__(self, network: Any, tokenizer: Any) -> None:
        self._network = network
        self._tokenizer = tokenizer
        self._lock = Lock()

    def _run(self, columns: Sequence[Sequence[str]], read: Any) -> NDArray[np.float32]:
        """`read` takes a batch's output and mask. Texts of a like length share a batch."""
        order = np.argsort([sum(map(len, row)) for row in zip(*columns, strict=True)])
        results = []
        for first in range(0, len(order), _BATCH):
            rows = order[first : first + _BATCH]
            inputs, output = self._forward([[column[at] for at in rows] for column in columns])
            results.append(read(output, inputs["attention_mask"]).cpu().numpy())
        values: NDArray[np.float32] = np.concatenate(results)[np.argsort(order)]
        if not np.isfinite(values).all():
            raise ModelError("A text model gave values that are not finite.")
        return values

    def _forward(self, columns: Sequence[Sequence[str]]) -> tuple[Any, Any]:
        texts = ([text.encode(errors="replace").decode() for text in column] for column in columns)
        with self._lock.held(), torch.inference_mode():
            inputs = self._tokenizer(
                *texts,
                padding=True,
                truncation=True,
                max_length=_MOST_TOKENS,
                split_special_tokens=True,
                return_tensors="pt",
            ).to(self._network.device)
            return inputs, self._network(**inputs, output_hidden_states=True)


class SentenceEncoder(_TextModel):
    def meanings(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Unit vectors [N, D], close together for texts about the same thing."""
        if not texts:
            return np.zeros((0, self._network.config.hidden_size), np.float32)
        return self._run([texts], lambda output, mask: _mean(output.last_hidden_state, mask))

    def wordings(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Vectors that also keep how a text is put, which the lower layers and first word hold."""

        def read(output: Any, mask: Tensor) -> Tensor:
            states = output.hidden_states
            middle, last = states[len(states) // 2], states[-1]
            means = [_mean(state, mask) for state in (states[1], middle, last)]
            return torch.cat([*means, normalize(middle[:, 1]), normalize(last[:, 1])], 1)

        return self._run([texts], read)

    def words(self, texts: Sequence[str]) -> list[tuple[list[tuple[int, int]], Tensor]]:
        """For each text, where its words stand, and a vector for each in its context."""
        inputs, output = self._forward([texts])
        states = output.hidden_states
        layers = states[1], states[len(states) // 2], states[-1]
        vectors = torch.cat([normalize(layer, dim=2) for layer in layers], 2).cpu()
        found = []
        for row in range(len(texts)):
            words = sorted({word for word in inputs.word_ids(row) if word is not None})
            firsts = torch.tensor([inputs.word_to_tokens(row, n).start for n in words]).long()
            # The word before tells "the car" from "what car".
            pairs = torch.cat([vectors[row, firsts], vectors[row, firsts - 1]], 1)
            found.append(([tuple(inputs.word_to_chars(row, n)) for n in words], pairs))
        return found


class EntailmentModel(_TextModel):
    def judge(self, premises: Sequence[str], hypotheses: Sequence[str]) -> NDArray[np.float32]:
        """The chances [N, 2] that each hypothesis follows, and that it is ruled out."""
        columns = [self._network.config.label2id[label] for label in _LABELS]
        return self._run([premises, hypotheses], lambda out, _: out.logits.softmax(1)[:, columns])


def load_sentence_encoder(
    name: str, device: torch.device, local_files_only: bool
) -> SentenceEncoder:
    return SentenceEncoder(*_loaded(AutoModel, name, device, local_files_only))


def load_entailment(name: str, device: torch.device, local_files_only: bool) -> EntailmentModel:
    network, tokenizer = _loaded(AutoModelForSequenceClassification, name, device, local_files_only)
    config = network.config
    config.label2id = {label.lower(): index for index, label in config.id2label.items()}
    if not config.label2id.keys() >= {*_LABELS}:
        raise ModelError(f"{name!r} does not classify entailment and contradiction.")
    return EntailmentModel(network, tokenizer)


def _loaded(kind: Any, name: str, device: torch.device, local_files_only: bool) -> tuple[Any, Any]:
    name = canonical_name(name)
    options = {"local_files_only": local_files_only, "trust_remote_code": False}
    network, tokenizer = load_from_hub(name, options, partial(_load, kind, name))
    backend_for(device, torch.float32).optimize_encoder(on_device(network, device), Rounding.NONE)
    return network, tokenizer


def _load(kind: Any, name: str, hub: dict[str, Any]) -> tuple[Any, Any]:
    # These checkpoints hold a buffer of positions that today's classes no longer read.
    with naming_errors(name), without_warnings("transformers.modeling_utils"):
        tokenizer = AutoTokenizer.from_pretrained(name, **hub)
        return kind.from_pretrained(name, dtype=torch.float32, **for_weights(hub)), tokenizer


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    return normalize((states * mask[..., None]).sum(1))
