"""An image-text encoder, which puts pictures and sentences in one space."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor

from smartsight.base.threads import Lock
from smartsight.errors import ModelError
from smartsight.models.hub import for_weights, load_from_hub
from smartsight.models.loading import canonical_name, naming_errors, on_device, without_warnings
from smartsight.models.model import fingerprint_of
from smartsight.runtime.backends import Backend, Rounding, backend_for

_TEXT_BATCH = 32


class ImageTextEncoder:
    """A SigLIP model. Embeddings have unit length. Thread-safe."""

    def __init__(self, network: Any, processor: Any, backend: Backend, fingerprint: str) -> None:
        self.fingerprint = fingerprint
        self._network = network
        self._processor = processor
        self._backend = backend
        self._device = backend.device
        self._positions: int = network.config.text_config.max_position_embeddings
        self._lock = Lock()

    def pictures(self, pixels: Sequence[NDArray[np.uint8]]) -> Tensor:
        """RGB pictures [H, W, 3] as embeddings [N, D]."""
        inputs = self._processor.image_processor(
            list(pixels), input_data_format="channels_last", return_tensors="pt"
        )
        batches = inputs["pixel_values"].to(self._device).split(self._backend.encoder_steps)
        tower = self._network.vision_model
        with self._lock.held(), torch.inference_mode():
            return torch.cat(list(self._backend.map(lambda x: self._unit(tower(x)), batches)))

    def texts(self, texts: Sequence[str]) -> Tensor:
        """Embeddings [N, D] of each text's first 64 tokens."""
        return self._embed_texts(texts, torch.arange(self._positions))

    def words(self, words: Sequence[str]) -> Tensor:
        """Close to `texts` up to 12 tokens, at a quarter of the cost: most padding is left out."""
        positions = torch.arange(self._positions)
        return self._embed_texts(words, torch.cat([positions[:12], positions[-4:]]))

    def _embed_texts(self, texts: Sequence[str], positions: Tensor) -> Tensor:
        with self._lock.held(), torch.inference_mode():
            # SigLIP was trained on padded text and reads its result from the last position.
            token_ids = self._processor.tokenizer(
                # SigLIP 2 was trained on lower case too, and its tokenizer may not see to that.
                [text.encode(errors="replace").decode().lower() for text in texts],
                padding="max_length",
                truncation=True,
                max_length=self._positions,
                split_special_tokens=True,
                return_tensors="pt",
            )["input_ids"]
            batches = token_ids[:, positions].to(self._device).split(_TEXT_BATCH)
            position_ids = positions[None].to(self._device)
            embed = self._network.get_text_features
            return torch.cat([self._unit(embed(x, position_ids=position_ids)) for x in batches])

    def log_odds(self, cosines: Tensor) -> list[float]:
        """Turn cosines into SigLIP's log-odds that the picture and the text match."""
        odds: list[float] = (cosines * self._network.logit_scale.exp().item()).tolist()
        return [value + self._network.logit_bias.item() for value in odds]

    @staticmethod
    def _unit(output: dict[str, Tensor]) -> Tensor:
        embeddings = normalize(output["pooler_output"], dim=-1).cpu()
        if not embeddings.isfinite().all():
            raise ModelError("The image-text encoder gave values that are not finite.")
        return embeddings


def load_encoder(
    name: str, device: torch.device, local_files_only: bool, rounding: Rounding
) -> ImageTextEncoder:
    name = canonical_name(name)
    options = {"local_files_only": local_files_only, "trust_remote_code": False}
    network, processor = load_from_hub(name, options, partial(_load, name))
    if not hasattr(network, "logit_bias"):
        raise ModelError(f"{name!r} is not a SigLIP model.")
    fingerprint = fingerprint_of(network)
    backend = backend_for(device, torch.float32)
    backend.optimize_encoder(on_device(network, device), rounding)
    return ImageTextEncoder(network, processor, backend, fingerprint)


def _load(name: str, hub: dict[str, Any]) -> tuple[Any, Any]:
    # SigLIP's config names start and end tokens outside its vocabulary. Nothing reads them.
    with naming_errors(name), without_warnings("transformers.configuration_utils"):
        processor = AutoProcessor.from_pretrained(name, **hub)
        return AutoModel.from_pretrained(name, dtype=torch.float32, **for_weights(hub)), processor
