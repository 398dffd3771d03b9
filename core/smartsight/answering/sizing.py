"""Refusing a conversation that cannot fit, before the work of reading all of it."""

from collections.abc import Sequence

from smartsight.cache import CallCache
from smartsight.control import Control
from smartsight.decoding.runtime import Runtime
from smartsight.decoding.view import View, fetch_media
from smartsight.errors import PromptTooLongError
from smartsight.limits import MAX_CHARACTERS_PER_TOKEN
from smartsight.messages import Message, videos_in
from smartsight.models.instructions import as_plain_turns, instructed
from smartsight.models.prompt import check_fits
from smartsight.request import Request
from smartsight.video import Video

_QUICK_FRAMES = 64  # as many as this are read before their tokens are counted
_PREVIEW_FRAMES = 8


def refuse_if_far_too_long(
    runtime: Runtime,
    cache: CallCache,
    messages: Sequence[Message],
    options: Request,
    control: Control,
) -> None:
    """What passes is still counted exactly, once its frames are read."""
    model, messages = runtime.model, instructed(as_plain_turns(messages), options)
    characters = sum(len(part) for m in messages for part in m.parts if isinstance(part, str))
    characters += sum(map(len, options.choices))
    if characters > MAX_CHARACTERS_PER_TOKEN * model.context_tokens:
        raise PromptTooLongError(
            f"The prompt has {characters:,} characters, and the model's context holds "
            f"{model.context_tokens} tokens. Shorten the conversation."
        )
    wanted = model.frame_count(options.num_frames)
    if wanted <= _PREVIEW_FRAMES or wanted * len(videos_in(messages)) <= _QUICK_FRAMES:
        return
    media = fetch_media(messages, options, cache, control)
    per_step = model.family.frames_per_step(model.network.config)
    steps = [part.count(wanted, control) // per_step for part in media if isinstance(part, Video)]
    few = options.model_copy(update={"num_frames": _PREVIEW_FRAMES})
    preview = View(runtime, cache, messages, few, control)
    with runtime.exclusive(control):
        check_fits(model, *preview.lay_out(messages), steps)
