"""A prompt's keys and values, computed only where the cache lacks them.

A prompt is cut into runs that end where a video or image does, and a tail. A run is stored under
all that comes before it. The tail is stored with its answer, which a next turn repeats.
Only whole earlier prompts are reused, so asking again repeats the same arithmetic, and a seed its
answer, in any precision.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from smartsight.cache import CallCache
from smartsight.control import Control
from smartsight.decoding.attention import PrefillAttention
from smartsight.decoding.runtime import Runtime
from smartsight.decoding.vision import Encoded, feature_key
from smartsight.errors import ModelError
from smartsight.models.prompt import Prompt


@dataclass(frozen=True)
class _Run:
    tokens: Tensor  # [n] identities
    kv: Tensor  # [L, 2, H, n, D]

    @property
    def nbytes(self) -> int:
        return self.tokens.nbytes + self.kv.nbytes


class Prefill:
    """`runs` are the keys and values in order; `logits` [1, V] and `attention` [T] are those of
    the last prompt token, which produces the first token of every candidate."""

    def __init__(
        self,
        runtime: Runtime,
        prompt: Prompt,
        media: Sequence[Encoded],
        cache: CallCache,
        control: Control,
    ) -> None:
        self.prompt, self._media = prompt, media
        self._runtime, self._cache, self._control = runtime, cache, control
        self._identities = _identities(prompt, media)
        self.runs: list[Tensor] = []
        self.cached_tokens = 0
        cuts = [0, *sorted(int(slots[-1]) + 1 for slots in prompt.slots)]
        self._tail_start = cuts[-1]
        for start, end in pairwise(cuts):
            self._add_media_run(start, end)
        self._hidden, self.attention = self._add_tail()
        self.logits = self._logits(self._hidden[-1:])

    def reply_logprobs(self) -> list[float]:
        """Of each token that was put in the model's mouth."""
        tokens = self.prompt.token_ids[len(self.prompt) - self.prompt.reply_tokens :]
        logprobs = self._logits(self._hidden[:-1]).log_softmax(-1)
        return logprobs[range(len(tokens)), tokens].tolist()

    def remember(self, answer_tokens: Sequence[int], answer_kv: Tensor) -> None:
        start, end = self._tail_start, len(self.prompt)
        answer = torch.tensor(answer_tokens[: answer_kv.shape[3]], dtype=torch.long)
        tokens = torch.cat([self._identities[start:], answer])
        run = _Run(tokens, torch.cat([self.runs[-1], answer_kv], dim=3))
        self._cache.put(self._key(start, end), run)
        self._favour_features()

    def _add_media_run(self, start: int, end: int) -> None:
        run: _Run | None = self._cache.get(self._key(start, end))
        if run:
            self.cached_tokens += end - start
        else:
            kv, _, _ = self._compute(start, end)
            run = _Run(self._identities[start:end].clone(), kv)
            self._cache.put(self._key(start, end), run)
            self._favour_features()
        self.runs.append(run.kv)

    def _add_tail(self) -> tuple[Tensor, Tensor]:
        kv, hidden, row = self._compute(self._tail_start, len(self.prompt))
        self.runs.append(kv)
        row = row.cpu()
        attention = torch.tensor([row[tokens].sum() for tokens in self.prompt.step_tokens])
        return hidden[-1 - self.prompt.reply_tokens :], attention.to(self._runtime.device)

    def _logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self._runtime.model.network.get_output_embeddings()(hidden)
        return logits.to(self._runtime.device, torch.float32)

    def _compute(self, start: int, end: int) -> tuple[Tensor, Tensor, Tensor]:
        """These tokens' keys and values, the new ones' hidden states, the last one's attention."""
        runtime, config = self._runtime, self._runtime.model.text_config
        size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
        shape = config.num_hidden_layers, 2, config.num_key_value_heads, end - start, size
        kv = torch.empty(shape, dtype=runtime.dtype, device=runtime.device)
        known = self._copy_earlier_turn(start, end, kv)
        self.cached_tokens += known
        states = []
        for first in range(start + known, end, runtime.tuning.prefill_tokens):
            self._control.checkpoint("prefilling", first, len(self.prompt))
            last = min(first + runtime.tuning.prefill_tokens, end)
            before, new = kv[..., : first - start, :], kv[..., first - start : last - start, :]
            attend = PrefillAttention([*self.runs, before], new)
            hidden = runtime.model.network.get_decoder()(
                **self._embed(first, last),
                position_ids=self.prompt.positions[..., first:last].to(runtime.device),
                use_cache=False,
                attend=attend,
            ).last_hidden_state[0]
            states.append(hidden[-1 - self.prompt.reply_tokens :].clone())
        if not hidden[-1].isfinite().all():
            raise ModelError(f"The model computed values that are not finite in {runtime.dtype}.")
        return kv, torch.cat(states), torch.stack(attend.last_rows).mean(0)

    def _copy_earlier_turn(self, start: int, end: int, kv: Tensor) -> int:
        """Fill `kv` from the stored turn that these tokens continue furthest; count its tokens."""
        wanted = self._identities[start : min(end, len(self.prompt) - self.prompt.reply_tokens) - 1]
        kind, before, _ = self._key(start, end)
        # Each opening of these tokens is looked up, which costs the same however full the cache.
        opening = hashlib.sha256()
        known, found = 0, None
        for token in wanted.numpy():
            opening.update(token.tobytes())
            run: _Run | None = self._cache.shared.get((kind, before, opening.digest()))
            if run and (common := _common_length(run.tokens, wanted)) > known:
                known, found = common, run
        if found:
            kv[..., :known, :] = found.kv[..., :known, :]
        return known

    def _embed(self, first: int, last: int) -> dict[str, Any]:
        """The language model's inputs for these tokens, which hold slots of one run at most."""
        model, device = self._runtime.model, self._runtime.device
        token_ids = self.prompt.token_ids[first:last].to(device)
        embeddings = model.network.get_input_embeddings()(token_ids)
        inputs, width = {"inputs_embeds": embeddings[None]}, embeddings.shape[1]
        for encoded, slots in zip(self._media, self.prompt.slots, strict=True):
            low, high = torch.searchsorted(slots, torch.tensor([first, last])).tolist()
            if low < high:
                is_slot = torch.isin(torch.arange(first, last), slots).to(device)
                embeddings[is_slot] = encoded.features[low:high, :width]
                inputs |= model.family.decoder_inputs(
                    is_slot, encoded.features[low:high, width:], width
                )
        return inputs

    def _key(self, start: int, end: int) -> tuple[str, bytes, bytes]:
        before, own = self._identities[:start].numpy(), self._identities[start:end].numpy()
        return "kv", hashlib.sha256(before.data).digest(), hashlib.sha256(own.data).digest()

    def _favour_features(self) -> None:
        """Features are small and slow to make, so keys and values are evicted before them."""
        for encoded in self._media:
            self._cache.put(feature_key(encoded.digest), encoded)


def _identities(prompt: Prompt, media: Sequence[Encoded]) -> Tensor:
    """Token ids, with the slots of each video or image a negative number from its digest."""
    identities = prompt.token_ids.clone()
    for encoded, slots in zip(media, prompt.slots, strict=True):
        identities[slots] = -1 - (int(encoded.digest[:16], 16) >> 1)
    return identities


def _common_length(first: Tensor, second: Tensor) -> int:
    length = min(len(first), len(second))
    return int((first[:length] == second[:length]).cumprod(0).sum())
