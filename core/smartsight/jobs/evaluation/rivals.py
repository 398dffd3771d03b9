"""The methods that the paper compares itself with, for `eval` only. Each decodes greedily.

VCD is by Leng et al. (2024), TCD by Zhang et al. (2024), and DINO-HEAL by Li et al. (2025).
"""

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace

import torch
from torch import Tensor

from smartsight.jobs.evaluation.saliency import saliency_of
from smartsight.media import Frames, Video
from smartsight.media.identity import pixels_digest
from smartsight.models.layout import lay_out_video
from smartsight.pipeline import features
from smartsight.pipeline.call import Call
from smartsight.pipeline.context import Context
from smartsight.pipeline.encode import encode, on_device
from smartsight.pipeline.sample import new_completion
from smartsight.pipeline.shown import LONGEST_SIDE, Shown, fetch_media, read_media
from smartsight.runtime.sampling import Sampler
from smartsight.runtime.sequence import Row
from smartsight.runtime.workspace import borrow_lane

_ALPHA = 1.0  # the weight of the contrast
_BETA = 0.1  # a token has to be this likely, relative to the likeliest
_NOISE_STEP = 500  # of 1,000
_KEPT_FRAMES = 4  # TCD keeps one in so many


def vcd(context: Context, frames: Frames, _: str) -> str:
    """Contrast the video with a copy that forward diffusion has made noisy."""
    call = context.call
    model, backend = call.shared.model, call.shared.backend
    layout, inputs = lay_out_video(model, frames)
    generator = torch.Generator().manual_seed(call.seed)
    noisy = {
        name: diffused(value, generator) if name.startswith("pixel_values") else value
        for name, value in inputs.items()
    }
    noisy = on_device(noisy, backend)
    steps = [range(step, step + 1) for step in range(layout.steps)]
    values = list(backend.map(lambda step: model.family.encode(model.network, noisy, step), steps))
    return _greedy(context, against=_with_features(context, torch.cat(values)))


def tcd(context: Context, frames: Frames, _: str) -> str:
    """Contrast the video with a few of its frames, which have lost most of its time."""
    kept = slice(min(_KEPT_FRAMES, len(frames.times_s)) // 2, None, _KEPT_FRAMES)
    few = replace(frames, pixels=frames.pixels[kept], times_s=frames.times_s[kept])
    [video] = encode(context.call, [Shown(pixels_digest(few.pixels, few.times_s), few)]).media
    return _greedy(context, against=replace(context, media=[video, *context.media[1:]]))


def dino_heal(context: Context, frames: Frames, saliency_model: str) -> str:
    """Weigh each patch by how salient DINOv2 finds it."""
    call, video = context.call, context.videos[0]
    assert video.layout.patches is not None
    shape = video.layout.steps, *video.layout.grid
    saliency = saliency_of(frames.pixels, shape, saliency_model)
    values = features.joined(call.cache, video.step_keys)
    # The weights are about 1 on average, so that the model gets features of the usual size.
    weights = 2 * saliency.flatten().sigmoid()
    values[video.layout.patches.flatten()] *= weights[:, None].to(values)
    return _greedy(_with_features(context, values))


METHODS: dict[str, Callable[[Context, Frames, str], str]] = {
    "VCD": vcd,
    "TCD": tcd,
    "DINO-HEAL": dino_heal,
}


def answer_by(method: str, call: Call, saliency_model: str) -> str:
    """For a conversation that opens with its one video, on even frames."""
    video = fetch_media(call)[0]
    assert isinstance(video, Video)
    count = call.shared.model.frame_count(call.options.num_frames)
    frames = video.sample(count, call.control, longest_side=LONGEST_SIDE)
    shown = read_media(call)
    with call.model_lock:
        return METHODS[method](encode(call, shown), frames, saliency_model)


def diffused(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """VCD's variances rise along a sigmoid, from 0.00001 to 0.005."""
    variances = 1e-5 + (5e-3 - 1e-5) * torch.linspace(-6, 6, 1000).sigmoid()
    kept = float((1 - variances[: _NOISE_STEP + 1]).prod())
    noise = torch.randn(pixels.shape, generator=generator)
    return math.sqrt(kept) * pixels + math.sqrt(1 - kept) * noise


def contrasted(logits: Tensor, weaker: Tensor) -> Tensor:
    is_implausible = logits < logits.amax(-1, keepdim=True) + math.log(_BETA)
    return ((1 + _ALPHA) * logits - _ALPHA * weaker).masked_fill(is_implausible, -torch.inf)


def _with_features(context: Context, values: Tensor) -> Context:
    """The same layout, filled with other features."""
    video = context.media[0]
    key = pixels_digest(values.cpu().view(torch.uint8).numpy())
    context.call.cache.hold(key, values.to(context.call.shared.backend.dtype))
    changed = replace(video, digest=key, step_keys=(key,))
    return replace(context, media=[changed, *context.media[1:]])


def _greedy(context: Context, against: Context | None = None) -> str:
    """Both prompts are fed the same tokens."""
    call = context.call
    decoder = call.shared.decoder
    prefixes = [each.prefill(call.prompt) for each in (context, against) if each]
    answer = new_completion(context, prefixes[0], 0)
    sampler = Sampler(decoder, prefixes[0].prompt.token_ids, [0], (0,), call.options.min_new_tokens)
    with ExitStack() as stack:
        lanes = [stack.enter_context(borrow_lane(decoder, prefix, 1)) for prefix in prefixes]
        for lane, prefix in zip(lanes, prefixes, strict=True):
            lane.load(prefix)
            lane.begin(1)
        logits = [prefix.logits for prefix in prefixes]
        while True:
            call.control.raise_if_stopped()
            tokens, _ = sampler.draw(contrasted(*logits) if against else logits[0], [answer])
            step, token_id = len(answer.token_ids), int(tokens[0])
            answer.token_ids.append(token_id)
            answer.read_newest_token()
            if answer.finish_reason:
                return answer.text
            logits = [
                lane.step([Row(token_id, step, prefix.next_position + step)])[0]
                for lane, prefix in zip(lanes, prefixes, strict=True)
            ]
