"""The checkpoint's own processor, run on one video or image."""

from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers.video_utils import VideoMetadata

from smartsight.errors import InputError, ModelError, VideoError
from smartsight.media import Frames
from smartsight.models.family import Inputs, Layout
from smartsight.models.model import VideoModel

# Processors take times as frame indices over a rate. It is this fine because Qwen truncates
# times to positions, where an error of a microsecond moves a frame by a whole step.
_TICKS_PER_S = 10**12


def lay_out_video(model: VideoModel, frames: Frames) -> tuple[Layout, Inputs]:
    family = model.family
    config = model.network.config
    pixels = torch.from_numpy(frames.pixels).permute(0, 3, 1, 2)
    times_s = frames.times_s
    if (missing := family.min_frames - len(times_s)) > 0:
        pixels = torch.cat([pixels, *[pixels[-1:]] * missing])
        times_s = times_s + times_s[-1:] * missing
    metadata = VideoMetadata(
        total_num_frames=max(round(frames.span_s * _TICKS_PER_S), 1),
        fps=_TICKS_PER_S,
        duration=frames.duration_s,
        frames_indices=[round(time_s * _TICKS_PER_S) for time_s in times_s],
    )
    inputs, fields = _process(
        model,
        text=model.processor.video_token,
        videos=[pixels],
        video_metadata=[metadata],
        do_sample_frames=False,
        **family.video_options(config, model.processor, len(times_s)),
    )
    merged = family.frames_per_step(config)
    rows, columns = family.grid(config, inputs)
    steps_s = tuple(fmean(times_s[at : at + merged]) for at in range(0, len(times_s), merged))
    slots = torch.arange(len(steps_s) * (family.slots_before_step + rows * columns))
    if (expected := len(slots) + family.slots_after_video) != fields["slots"]:
        raise ModelError(
            f"The processor wrote {fields['slots']} video tokens where the entry for "
            f"{family.name} expects {expected}."
        )
    patches = slots.view(len(steps_s), -1)[:, family.slots_before_step :]
    return Layout(**fields, times_s=steps_s, grid=(rows, columns), patches=patches), inputs


def lay_out_image(model: VideoModel, picture: NDArray[np.uint8]) -> tuple[Layout, Inputs]:
    if not model.family.takes_images:
        raise InputError(f"{model.family.name} takes videos, and no images.")
    pixels = torch.from_numpy(picture).permute(2, 0, 1)
    inputs, fields = _process(model, text=model.processor.image_token, images=[pixels])
    return Layout(**fields), inputs


def _process(model: VideoModel, **arguments: Any) -> tuple[Inputs, dict[str, Any]]:
    """The encoder's inputs, and the fields that every `Layout` has."""
    family = model.family
    try:
        inputs = model.processor(
            input_data_format="channels_first",
            return_text_replacement_offsets=True,
            return_tensors="pt",
            **arguments,
        )
    except ValueError as error:
        raise VideoError(f"{family.name} cannot take these pictures: {error}") from error
    return inputs, {
        "text": inputs.pop("text_replacement_offsets")[0][0]["replacement"],
        "slots": int(torch.isin(inputs["input_ids"], torch.tensor(model.slot_token_ids)).sum()),
        "position_inputs": {n: inputs[n] for n in family.position_input_names if n in inputs},
    }
