"""Turning a conversation into token ids, and locating each frame's tokens."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from jinja2 import TemplateError

from smartsight.errors import InputError, ModelError, PromptTooLongError
from smartsight.language.reasoning import CLOSE, OPEN
from smartsight.media import Image
from smartsight.messages import Message
from smartsight.models.family import Layout
from smartsight.models.model import VideoModel
from smartsight.runtime.prefill import Prompt

# Text is tokenised separately on each side of this Unicode noncharacter. One placed inside a
# control token that a user wrote keeps the tokenizer from seeing that token.
_BREAK = "\uffff"
_ROOM_FOR_ANSWER = 64
_ESTIMATE_ERROR = 0.05


def build_prompt(
    model: VideoModel,
    messages: Sequence[Message],
    layouts: Sequence[Layout],
    reply: str | None = None,
) -> Prompt:
    """Tokenise a conversation. `layouts` has one for each video and image in it, in order.

    A `reply`, even an empty one, starts the assistant's answer and skips any reasoning.
    """
    processor = model.processor
    control_start = _control_start(processor)
    text, order = _expand(processor, _render(model, messages, control_start), layouts)
    reasons_first = text.rstrip().endswith(OPEN)
    if reasons_first and reply is not None:
        text += f"\n{CLOSE}\n\n"
    if reply and not text[-1].isspace():  # a template that ends in "Assistant:"
        reply = f" {reply}"
    replied = _encode(processor, _as_text(reply or "", control_start))
    token_ids = torch.tensor(_start(processor, text) + _encode(processor, text) + replied)

    found = torch.isin(token_ids, torch.tensor(model.slot_token_ids)).nonzero()[:, 0]
    sizes = [layouts[index].slots for index in order]
    if len(found) != sum(sizes):
        raise ModelError(f"The prompt has {len(found)} visual tokens in place of {sum(sizes)}.")
    runs = found.split(sizes)
    slots = [runs[order.index(index)] for index in range(len(layouts))]
    positions = model.family.positions(model.network, token_ids, [layouts[n] for n in order])
    steps: list[torch.Tensor] = []
    for layout, places in zip(layouts, slots, strict=True):
        if layout.is_video:
            steps.extend(places[layout.patches])
    return Prompt(token_ids, positions, slots, steps, len(replied), reasons_first and reply is None)


def encode_text(model: VideoModel, text: str) -> list[int]:
    return _encode(model.processor, _as_text(text, _control_start(model.processor)))


def check_fits(
    model: VideoModel, prompt: Prompt, layouts: Sequence[Layout], steps: Sequence[int] = ()
) -> None:
    """Raise if the prompt is too long. With `steps`, estimate for videos of that many steps."""
    slots = [at for layout, at in zip(layouts, prompt.slots, strict=True) if layout.is_video]
    present = [layout.steps for layout in layouts if layout.is_video]
    wanted = steps or present
    # Tokens per time step, with the text that stands between two of them.
    costs = [(int(at[-1] - at[0]) + 1) / count for at, count in zip(slots, present, strict=True)]
    sizes = list(zip(wanted, costs, strict=True))
    length = len(prompt) + int(np.dot(np.subtract(wanted, present), costs))
    excess = length - model.context_tokens
    tolerance = _ESTIMATE_ERROR if steps else 0
    if excess < length * tolerance:
        return
    advice = "Shorten the conversation."
    room = _ROOM_FOR_ANSWER + model.context_tokens * tolerance
    for fewer in range(1, max(wanted, default=0)):
        if sum(max(count - fewer, 0) * cost for count, cost in sizes) >= excess + room:
            frames = fewer * model.family.frames_per_step(model.network.config)
            advice = f"num_frames={frames} would fit."
    raise PromptTooLongError(
        f"The prompt has {'about ' if steps else ''}{length} tokens, and the model's context holds "
        f"{model.context_tokens}. {advice}"
    )


def _render(model: VideoModel, messages: Sequence[Message], control_start: re.Pattern[str]) -> str:
    processor = model.processor
    template = None
    if not processor.chat_template:
        template = processor.tokenizer.chat_template or model.family.chat_template
        if not template:
            raise ModelError("The checkpoint has no chat template.")
    turns = []
    for role, group in groupby(messages, key=lambda message: message.role):
        if role == "system":  # some templates show only one
            turns.append(Message(role, [part for m in group for part in ("\n\n", *m.parts)][1:]))
        else:
            turns += group
    chat: list[Any] = [{"role": m.role, "content": _content(m, control_start)} for m in turns]
    try:
        rendered = str(processor.apply_chat_template(chat, template, add_generation_prompt=True))
    except TemplateError as error:
        raise InputError(f"The model's chat template refuses this conversation: {error}") from error
    except TypeError as error:  # it takes a turn's content for a string
        raise ModelError(
            f"The checkpoint's chat template takes text only, and has no place for a video: {error}"
        ) from error
    for turn in (turn for turn in chat if turn["role"] == "system"):
        if any(part.get("text", "").strip() not in rendered for part in turn["content"]):
            raise InputError("The model's chat template drops a system message. Put it first.")
    return rendered


def _expand(processor: Any, rendered: str, layouts: Sequence[Layout]) -> tuple[str, list[int]]:
    """The text with each placeholder replaced, and the layouts' indices in the text's order."""
    waiting = {
        "image": [n for n, layout in enumerate(layouts) if not layout.is_video],
        "video": [n for n, layout in enumerate(layouts) if layout.is_video],
    }
    for kind, indices in waiting.items():
        kept = rendered.count(getattr(processor, f"{kind}_token")) if indices else 0
        if kept != len(indices):
            raise InputError(
                f"The model's chat template kept {kept} of the {len(indices)} {kind}s. "
                f"Put each {kind} in a user message."
            )
    images, videos = ([layouts[index].text for index in indices] for indices in waiting.values())
    [text], [replaced] = processor.get_text_with_replacements([rendered], images, videos)
    return text, [waiting[place["type"]].pop(0) for place in replaced]


def _control_start(processor: Any) -> re.Pattern[str]:
    """Matches the first character of any control token."""
    placeholders = processor.video_token, getattr(processor, "image_token", processor.video_token)
    controls = sorted({*processor.tokenizer.added_tokens_encoder, *placeholders})
    return re.compile(f"(?={'|'.join(map(re.escape, controls))})(.)", re.DOTALL)


def _start(processor: Any, text: str) -> list[int]:
    """The start token, where the tokenizer adds one and the template has not."""
    tokenizer = processor.tokenizer
    adds_one = tokenizer.encode("")[:1] == [tokenizer.bos_token_id]
    return [tokenizer.bos_token_id] if adds_one and not text.startswith(tokenizer.bos_token) else []


def _encode(processor: Any, text: str) -> list[int]:
    pieces = processor.tokenizer(text.split(_BREAK), add_special_tokens=False, verbose=False)
    return [token for piece in pieces["input_ids"] for token in piece]


def _as_text(text: str, control_start: re.Pattern[str]) -> str:
    text = text.encode(errors="replace").decode()  # lone surrogates
    return control_start.sub(rf"\1{_BREAK}", text)


def _content(message: Message, control_start: re.Pattern[str]) -> list[dict[str, str]]:
    content = []
    # Neighbouring texts are joined first, or each could hold half of a control token.
    for is_text, parts in groupby(message.parts or ("",), key=lambda part: isinstance(part, str)):
        if is_text:
            text = _as_text("".join(map(str, parts)), control_start)
            content.append({"type": "text", "text": text})
        else:
            content += [{"type": "image" if isinstance(p, Image) else "video"} for p in parts]
    return content
