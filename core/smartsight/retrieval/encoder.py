"""An image-text encoder, which puts pictures and sentences in one space."""

import copy
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize
from transformers import AutoModel, AutoProcessor

from smartsight.decoding import kernels
from smartsight.decoding.cores import map_on_cores
from smartsight.decoding.kernels import linear
from smartsight.errors import ModelError
from smartsight.models.hub import for_weights, reachable_or_cached
from smartsight.models.loading import canonical_name, choose_device, naming_errors, without_warnings
from smartsight.models.model import fingerprint_of
from smartsight.options import DEFAULT_ENCODER, IndexOptions
from smartsight.threads import Lock, in_background

_TEXT_BATCH = 32


class ImageTextEncoder:
    """A SigLIP model. Embeddings have unit length. Thread-safe."""

    def __init__(self, name: str, device: torch.device, local_files_only: bool) -> None:
        name = canonical_name(name)
        hub = reachable_or_cached(name, {"local_files_only": local_files_only})
        hub["trust_remote_code"] = False
        # SigLIP's config names start and end tokens outside its vocabulary. Nothing reads them.
        with naming_errors(name), without_warnings("transformers.configuration_utils"):
            self._processor = AutoProcessor.from_pretrained(name, **hub)
            network = AutoModel.from_pretrained(name, dtype=torch.float32, **for_weights(hub))
        if not hasattr(network, "logit_bias"):
            raise ModelError(f"{name!r} is not a SigLIP model.")
        self._network, self._device = network.to(device).eval(), device
        self._positions: int = network.config.text_config.max_position_embeddings
        self._lock = Lock()
        self.fingerprint = fingerprint_of(network)
        kernels.install_vision(self._network)

    def pictures(self, pixels: Sequence[NDArray[np.uint8]], quick: bool = False) -> Tensor:
        """RGB pictures [H, W, 3] as embeddings [N, D]. `quick` uses int8 on an x86 CPU."""
        inputs = self._processor.image_processor(
            list(pixels), input_data_format="channels_last", return_tensors="pt"
        )

        def embed(batch: Tensor) -> Tensor:
            return self._unit(tower(batch.to(self._device)))

        with self._lock.held(), torch.inference_mode():
            tower = self._quick_tower if quick else self._network.vision_model
            if self._device.type != "cpu":
                return embed(inputs["pixel_values"])
            return torch.cat(list(map_on_cores(embed, inputs["pixel_values"].split(1))))

    @cached_property
    def _quick_tower(self) -> Any:
        """A third faster, and within a cosine of 0.001 of the original."""
        tower = self._network.vision_model
        if not linear.can_pack(self._device, torch.float32):
            return tower
        quick = copy.deepcopy(tower, {id(weight): weight for weight in tower.parameters()})
        kernels.install_evened_int8(quick.encoder)
        return quick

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
                [text.encode(errors="replace").decode() for text in texts],
                padding="max_length",
                truncation=True,
                max_length=self._positions,
                split_special_tokens=True,
                return_tensors="pt",
            )["input_ids"]
            batches = token_ids[:, positions].to(self._device).split(_TEXT_BATCH)
            embed = partial(
                self._network.get_text_features, position_ids=positions[None].to(self._device)
            )
            return torch.cat([self._unit(embed(batch)) for batch in batches])

    def log_odds(self, cosines: Tensor) -> list[float]:
        """The encoder's own reading of a cosine: the log-odds that the pair belongs together."""
        network = self._network
        odds: list[float] = (cosines * network.logit_scale.exp().item()).tolist()
        return [value + network.logit_bias.item() for value in odds]

    @staticmethod
    def _unit(output: dict[str, Tensor]) -> Tensor:
        embeddings = normalize(output["pooler_output"], dim=-1).cpu()
        if not embeddings.isfinite().all():
            raise ModelError("The image-text encoder gave values that are not finite.")
        return embeddings


_loads: dict[tuple[str, torch.device, bool], Future[ImageTextEncoder]] = {}
_starting = threading.Lock()


def start_loading(
    name: str, device: torch.device, local_files_only: bool
) -> Future[ImageTextEncoder]:
    """Once for the process, and in the background, so that a caller can stop waiting for it."""
    key = name, device, local_files_only
    with _starting:
        if key not in _loads or (_loads[key].done() and _loads[key].exception()):
            _loads[key] = in_background(lambda: ImageTextEncoder(*key))
        return _loads[key]


def encoder_for(
    name: str, device: torch.device, local_files_only: bool = False
) -> ImageTextEncoder:
    return start_loading(name, device, local_files_only).result()


def encoder_of(options: IndexOptions) -> ImageTextEncoder:
    name, device = options.encoder or DEFAULT_ENCODER, choose_device(options.device)
    return encoder_for(name, device, options.local_files_only)
