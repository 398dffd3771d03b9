"""A prompt's state, computed only where the cache lacks it.

A prompt is cut into runs that end where a video or image does, and a tail. A run is stored under
all that comes before it. The tail is stored with its answer, which a next turn repeats.
Only whole earlier prompts are reused, so asking again repeats the same arithmetic, and a seed its
answer, in any precision.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from smartsight.base.cache import CallCache
from smartsight.base.control import Control
from smartsight.errors import ModelError
from smartsight.runtime.attention import BranchAttention, PrefillAttention
from smartsight.runtime.decoder import Decoder
from smartsight.runtime.state import State


@dataclass(frozen=True)
class Prompt:
    token_ids: Tensor  # [P]
    positions: Tensor  # [..., 1, P]
    # For each video and image, in the conversation's order, where its slots stand. A chat
    # template may have put them in another.
    slots: list[Tensor]
    step_tokens: list[Tensor]  # where each time step's patches stand, across all videos
    reply_tokens: int  # how many of the last tokens are the start of the answer
    reasons_first: bool  # the template has opened the model's reasoning

    def __len__(self) -> int:
        return len(self.token_ids)


class Features(NamedTuple):
    """What fills the slots of one video or image."""

    digest: str  # equal for equal values
    values: Tensor  # [slots, width]


@dataclass(frozen=True)
class Prefix:
    """A prompt that the model has read. Its last token produces every sequence's first."""

    prompt: Prompt
    identities: Tensor  # [P]: token ids, with a negative number for each video's or image's slots
    states: list[State]  # one for each run, and last the tail's
    logits: Tensor  # [1, V]
    attention: Tensor  # [T]: the last token's, to each time step
    reply_hidden: Tensor  # the hidden states that predict the prompt's `reply_tokens`
    cached_tokens: int

    @property
    def next_position(self) -> int:
        return int(self.prompt.positions.max()) + 1


@dataclass(frozen=True)
class _Stored:
    identities: Tensor
    state: State

    @property
    def nbytes(self) -> int:
        return self.identities.nbytes + self.state.nbytes


def prefill(
    decoder: Decoder, prompt: Prompt, media: Sequence[Features], cache: CallCache, control: Control
) -> Prefix:
    identities = _identities(prompt, media)
    states, cached_tokens = _runs(decoder, prompt, identities, media, cache, control)
    # The tail is always computed, for its logits and attention.
    start = sum(state.tokens for state in states)
    reusable = identities[start : len(prompt) - prompt.reply_tokens - 1]
    known = _earlier_turn(cache, _key(identities, start, len(prompt)), reusable)
    cached_tokens += known.tokens if known else 0
    tail, hidden, row = _compute(decoder, prompt, media, states, known, len(prompt), control)
    row = row.cpu()
    attention = torch.tensor([row[tokens].sum() for tokens in prompt.step_tokens])
    hidden = hidden[-1 - prompt.reply_tokens :]
    logits = decoder.logits(hidden[-1:])
    states = [*states, tail]
    return Prefix(prompt, identities, states, logits, attention, hidden[:-1], cached_tokens)


def next_logits(
    decoder: Decoder,
    prompts: Sequence[Prompt],
    media: Sequence[Features],
    cache: CallCache,
    control: Control,
) -> Tensor:
    """The logits [N, V] after prompts that differ only in their tails, which run as one batch."""
    start = max(int(slots[-1]) + 1 for slots in prompts[0].slots)
    together = decoder.backend.prefill_tokens // (max(map(len, prompts)) - start)
    if together < 2:
        return torch.cat([prefill(decoder, one, media, cache, control).logits for one in prompts])
    states, _ = _runs(decoder, prompts[0], _identities(prompts[0], media), media, cache, control)
    logits = []
    for first in range(0, len(prompts), together):
        control.checkpoint("prefilling", start, len(prompts[first]))
        batch = prompts[first : first + together]
        lengths = [len(prompt) - start for prompt in batch]
        hidden = decoder.read(
            decoder.embed(torch.cat([prompt.token_ids[start:] for prompt in batch])),
            torch.cat([prompt.positions[..., start:] for prompt in batch], -1),
            BranchAttention(decoder.backend, states, lengths),
        )
        last = _finite(hidden[[end - 1 for end in accumulate(lengths)]], decoder)
        logits.append(decoder.logits(last))
    return torch.cat(logits)


def reply_logprobs(decoder: Decoder, prefix: Prefix) -> list[float]:
    """The log-probability of each token that was put in the model's mouth."""
    tokens = prefix.prompt.token_ids[len(prefix.prompt) - prefix.prompt.reply_tokens :]
    logprobs = decoder.logits(prefix.reply_hidden).log_softmax(-1)
    return logprobs[range(len(tokens)), tokens].tolist()


def remember(cache: CallCache, prefix: Prefix, answer_ids: Sequence[int], answer: State) -> None:
    """Store the prompt's tail with its answer, for the next turn."""
    tail = prefix.states[-1]
    end = len(prefix.prompt)
    start = end - tail.tokens
    fed = torch.tensor(answer_ids[: answer.tokens], dtype=torch.long)
    identities = torch.cat([prefix.identities[start:], fed])
    cache.put(_key(prefix.identities, start, end), _Stored(identities, tail.followed_by(answer)))


def _identities(prompt: Prompt, media: Sequence[Features]) -> Tensor:
    identities = prompt.token_ids.clone()
    for features, slots in zip(media, prompt.slots, strict=True):
        identities[slots] = -1 - (int(features.digest[:16], 16) >> 1)
    return identities


def _runs(
    decoder: Decoder,
    prompt: Prompt,
    identities: Tensor,
    media: Sequence[Features],
    cache: CallCache,
    control: Control,
) -> tuple[list[State], int]:
    """The state of each run before the tail, and how many of their tokens the cache had."""
    states: list[State] = []
    cached_tokens = 0
    for start, end in pairwise([0, *sorted(int(slots[-1]) + 1 for slots in prompt.slots)]):
        key = _key(identities, start, end)
        with decoder.turns.claimed(key):
            if stored := cache.get(key):
                states.append(stored.state)
                cached_tokens += end - start
                continue
            known = _earlier_turn(cache, key, identities[start : end - 1])
            cached_tokens += known.tokens if known else 0
            state, _, _ = _compute(decoder, prompt, media, states, known, end, control)
            states.append(state)
            cache.put(key, _Stored(identities[start:end].clone(), state))
    return states, cached_tokens


def _key(identities: Tensor, start: int, end: int) -> tuple[bytes, bytes]:
    before = hashlib.sha256(identities[:start].numpy().data)
    return before.digest(), hashlib.sha256(identities[start:end].numpy().data).digest()


def _earlier_turn(cache: CallCache, key: tuple[bytes, bytes], wanted: Tensor) -> State | None:
    """The state of as many of these tokens as a stored turn has."""
    # Each opening of the tokens is looked up, which costs the same however full the cache is.
    opening = hashlib.sha256()
    found = []
    for token in wanted.numpy():
        opening.update(token.tobytes())
        if stored := cache.shared.get((key[0], opening.digest())):
            length = min(len(stored.identities), len(wanted))
            common = int((stored.identities[:length] == wanted[:length]).cumprod(0).sum())
            found.append(stored.state.first(common))
    return max(filter(None, found), key=lambda state: state.tokens, default=None)


def _compute(
    decoder: Decoder,
    prompt: Prompt,
    media: Sequence[Features],
    past: Sequence[State],
    known: State | None,
    end: int,
    control: Control,
) -> tuple[State, Tensor, Tensor]:
    """Run the tokens from the end of `past` to `end`, of which `known` is the opening.

    Returns their state, the last tokens' hidden states, and the very last one's attention.
    """
    backend, config = decoder.backend, decoder.config
    start = sum(state.tokens for state in past)
    size = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    shape = decoder.attention_layers, 2, config.num_key_value_heads, end - start, size
    kv = torch.empty(shape, dtype=backend.dtype, device=backend.device)
    earlier = known or (past[-1] if past else None)
    recurrent = earlier.recurrent if earlier else kv.new_zeros(decoder.recurrent_shape).float()
    skipped = 0
    if known:
        skipped = known.tokens
        kv[..., :skipped, :] = known.kv
    endings = []
    for first in range(start + skipped, end, backend.prefill_tokens):
        control.checkpoint("prefilling", first, len(prompt))
        last = min(first + backend.prefill_tokens, end)
        before = [*(state.kv for state in past), kv[..., : first - start, :]]
        attend = PrefillAttention(
            backend, before, kv[..., first - start : last - start, :], recurrent
        )
        embeddings, extra = _embed(decoder, prompt, media, first, last)
        hidden = decoder.read(embeddings, prompt.positions[..., first:last], attend, **extra)
        recurrent = attend.recurrent
        endings.append(hidden[-1 - prompt.reply_tokens :].clone())
    _finite(hidden[-1], decoder)
    return (
        State(kv, recurrent),
        torch.cat(endings),
        torch.stack([*attend.last_rows.values()]).mean(0),
    )


def _finite(hidden: Tensor, decoder: Decoder) -> Tensor:
    if not hidden.isfinite().all():
        dtype = decoder.backend.dtype
        raise ModelError(f"The model computed values that are not finite in {dtype}.")
    return hidden


def _embed(
    decoder: Decoder, prompt: Prompt, media: Sequence[Features], first: int, last: int
) -> tuple[Tensor, dict[str, Any]]:
    """The language model's inputs for these tokens, which hold slots of one run at most."""
    device = decoder.backend.device
    embeddings = decoder.embed(prompt.token_ids[first:last])
    extra: dict[str, Any] = {}
    width = embeddings.shape[1]
    for (_, values), slots in zip(media, prompt.slots, strict=True):
        low, high = torch.searchsorted(slots, torch.tensor([first, last])).tolist()
        if low < high:
            is_slot = torch.isin(torch.arange(first, last), slots).to(device)
            embeddings[is_slot] = values[low:high, :width]
            extra |= decoder.extra_inputs(is_slot, values[low:high, width:], width)
    return embeddings, extra
