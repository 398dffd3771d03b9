"""Section 3 of the paper, slowly: stock eager attention and the equations as they are printed.

It shares no code with the engine.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from transformers import AutoModelForImageTextToText, AutoProcessor
from transformers.video_utils import VideoMetadata


@dataclass
class Trace:
    """For each generated token j."""

    frames: np.ndarray  # [L, T]: attention summed over a frame's patches
    text: np.ndarray  # [L]: attention to generated tokens 1 .. j-1
    logprobs: np.ndarray


class Reference:
    def __init__(self, name):
        self.processor = AutoProcessor.from_pretrained(name)
        self.model = AutoModelForImageTextToText.from_pretrained(
            name, dtype=torch.float32, attn_implementation="eager"
        )
        self.family = self.model.config.model_type

    @torch.no_grad()
    def prepare(self, messages, num_frames, template=None, **video_options):
        chat, clips, images, order = [], [], [], []
        for message in messages:
            content = []
            for part in message.parts:
                if isinstance(part, str):
                    content.append({"type": "text", "text": part})
                elif not hasattr(part, "sample"):
                    content.append({"type": "image"})
                    images.append(part.pixels)
                    order.append(part.pixels)
                else:
                    order.append(None)
                    content.append({"type": "video"})
                    clips.append(part.sample(num_frames))
            chat.append({"role": message.role, "content": content})
        text = self.processor.apply_chat_template(chat, template, add_generation_prompt=True)
        videos = {
            "videos": [clip.pixels for clip in clips],
            "video_metadata": [
                VideoMetadata(
                    total_num_frames=round(clip.span_s * 3000),
                    fps=3000,
                    duration=clip.duration_s,
                    frames_indices=[round(time * 3000) for time in clip.times_s],
                )
                for clip in clips
            ],
            "do_sample_frames": False,
            **video_options,
        }
        self.prompt_text = text
        self.inputs = self._process(text, images, videos if clips else {})
        self.prompt = self.inputs["input_ids"][0]
        # What the stock model hands to its language model, whatever its family does to get there.
        hook = self.model.get_decoder().register_forward_pre_hook(
            lambda _, __, given: setattr(self, "given", given), with_kwargs=True
        )
        self.model.model.rope_deltas = None
        self.model(**self.inputs, use_cache=False)
        hook.remove()
        if clips:
            self._find_patches(clips, order)
            self.embeddings = [self.given["inputs_embeds"][0, at].double() for at in self.patches]
            self.distances = self._distances()
        return self

    def _process(self, text, images, videos):
        media = videos | ({"images": images} if images else {})
        if self.family != "smolvlm" or not (images and videos):
            return self.processor(text=text, return_tensors="pt", **media)
        # Its processor lets the video's pixels overwrite the images'. Here the images come first.
        inputs = self.processor(text=text, return_tensors="pt", **media)
        stills = self.processor.image_processor(images, return_tensors="pt")
        for name in ("pixel_values", "pixel_attention_mask"):
            inputs[name] = torch.cat([stills[name], inputs[name].flatten(0, 1)[None]], dim=1)
        return inputs

    def _find_patches(self, clips, order):
        config, counts = self.model.config, [len(clip.pixels) for clip in clips]
        if self.family in ("smolvlm", "internvl"):  # images have the same id as frames
            found = (self.prompt == config.image_token_id).nonzero()[:, 0]
            size = getattr(self.processor, "image_seq_len", 0) or self.processor.image_seq_length
            frames = iter(counts)
            lengths = [
                size * next(frames) if image is None else self._slots(image) for image in order
            ]
            found = torch.cat(
                [
                    run
                    for run, image in zip(found.split(lengths), order, strict=True)
                    if image is None
                ]
            )
        else:
            found = (self.prompt == config.video_token_id).nonzero()[:, 0]
        if self.family == "video_llava":  # each frame starts with CLS
            found = found.view(sum(counts), -1)[:, 1:].flatten()
        if self.family == "llava_onevision":  # each video ends with a newline
            found = found.view(len(counts), -1)[:, :-1].flatten()
        if "video_grid_thw" in self.inputs:
            self.grids = [(t, h // 2, w // 2) for t, h, w in self.inputs["video_grid_thw"].tolist()]
        else:
            side = math.isqrt(len(found) // sum(counts))
            self.grids = [(count, side, side) for count in counts]
        self.sizes = [h * w for t, h, w in self.grids for _ in range(t)]
        self.patches = found.split(self.sizes)

    def _slots(self, image):
        alone = self.processor(text=self.processor.image_token, images=[image])
        return alone["input_ids"][0].count(self.model.config.image_token_id)

    def greedy(self, max_new_tokens):
        output = self.model.generate(
            **self.inputs, do_sample=False, max_new_tokens=max_new_tokens, use_cache=True
        )
        return tuple(output[0, len(self.prompt) :].tolist())

    @torch.no_grad()
    def trace(self, token_ids):
        start = len(self.prompt)
        # A random model may write the video token, which the stock forward would take for video.
        generated = torch.tensor(token_ids[:-1], dtype=torch.long)
        given = {name: self.given.get(name) for name in ("position_ids", "inputs_embeds")}
        following = self.model.get_input_embeddings()(generated)[None]
        given["inputs_embeds"] = torch.cat([given["inputs_embeds"], following], dim=1)
        if (positions := given["position_ids"]) is not None:
            following = positions[..., -1:] + 1 + torch.arange(len(generated))
            given["position_ids"] = torch.cat([positions, following], dim=-1)
        if (masks := self.given.get("visual_pos_masks")) is not None:
            given["visual_pos_masks"] = torch.nn.functional.pad(masks, (0, len(generated)))
            given["deepstack_visual_embeds"] = self.given["deepstack_visual_embeds"]
        output = self.model.get_decoder()(**given, output_attentions=True, use_cache=False)
        rows = torch.stack(
            [layer[0, :, start - 1 :] for layer in output.attentions if layer is not None]
        )
        rows = rows.double().mean((0, 1))
        logprobs = self.model.lm_head(output.last_hidden_state[0, start - 1 :]).log_softmax(-1)
        return Trace(
            frames=np.array([[row[patches].sum() for patches in self.patches] for row in rows]),
            text=np.array([row[start : start + j].sum() for j, row in enumerate(rows)]),
            logprobs=logprobs[range(len(token_ids)), token_ids].numpy(),
        )

    def _distances(self):
        """d_t per patch; infinite where a video begins."""
        found, t = [], 0
        for steps, height, width in self.grids:
            found.append(math.inf)
            u = [
                ((y + 0.5) / height, (x + 0.5) / width) for y in range(height) for x in range(width)
            ]
            for step in range(t + 1, t + steps):
                before, after = self.embeddings[step - 1], self.embeddings[step]
                cost = 1 - torch.cosine_similarity(before[:, None], after[None], dim=-1).numpy()
                cost += np.array([[math.dist(a, b) for b in u] for a in u])
                found.append(cost[linear_sum_assignment(cost)].sum() / len(u))
            t += steps
        return found

    def entropies(self, frames, gamma):
        a = frames.sum(0) / (np.array(self.sizes) * len(frames))
        segments = []
        for a_t, d_t in zip(a, self.distances, strict=True):
            if d_t > gamma:
                segments.append(0.0)
            segments[-1] += a_t
        return entropy(a), entropy(segments), len(segments)


def entropy(weights):
    return -sum(w / sum(weights) * math.log(w / sum(weights)) for w in weights)


def vanishing_point(trace, alpha, w):
    ratios = [
        visual / text if text else math.inf
        for visual, text in zip(trace.frames.sum(1), trace.text, strict=True)
    ]
    for j in range(w, len(ratios) + 1):
        if all(ratios[k - 1] < alpha for k in range(j - w + 1, j + 1)):
            return j
    return None
