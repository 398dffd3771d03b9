"""How long a prompt is, found out without encoding any frame."""

from smartsight.base.limits import MAX_CHARACTERS_PER_TOKEN
from smartsight.errors import PromptTooLongError
from smartsight.language import words
from smartsight.media import Frames, Video
from smartsight.messages import Message, videos_in
from smartsight.models.family import Inputs, Layout
from smartsight.models.layout import lay_out_image, lay_out_video
from smartsight.models.prompt import build_prompt, check_fits
from smartsight.pipeline import features
from smartsight.pipeline.call import Call
from smartsight.pipeline.probes import check_prompt
from smartsight.pipeline.shown import Shown, fetch_media, read_media

_QUICK_FRAMES = 64  # as many as this are read before their tokens are counted
_PREVIEW_FRAMES = 8


def refuse_if_too_many_characters(call: Call) -> None:
    model = call.shared.model
    characters = sum(len(part) for m in call.prompt for part in m.parts if isinstance(part, str))
    if characters > MAX_CHARACTERS_PER_TOKEN * model.context_tokens:
        raise PromptTooLongError(
            f"The prompt has {characters:,} characters, and the model's context holds "
            f"{model.context_tokens} tokens. Shorten the conversation."
        )


def refuse_if_far_too_long(call: Call) -> None:
    """Refuse before the work of reading everything. What passes is counted exactly later."""
    refuse_if_too_many_characters(call)
    model = call.shared.model
    wanted = model.frame_count(call.options.num_frames)
    if wanted <= _PREVIEW_FRAMES or wanted * len(videos_in(call.messages)) <= _QUICK_FRAMES:
        return
    per_step = model.family.frames_per_step(model.network.config)
    videos = [part for part in fetch_media(call) if isinstance(part, Video)]
    steps = [video.count(wanted, call.control) // per_step for video in videos]
    preview = read_media(call, num_frames=_PREVIEW_FRAMES)
    with call.model_lock:
        layouts = [lay_out(call, shown)[0] for shown in preview]
        check_fits(model, build_prompt(model, call.prompt, layouts), layouts, steps)


def count_tokens(call: Call) -> int:
    evidence = read_media(call)
    with call.model_lock:
        layouts = [lay_out(call, shown)[0] for shown in evidence]
        return len(build_prompt(call.shared.model, call.prompt, layouts))


def lay_out(call: Call, shown: Shown) -> tuple[Layout, Inputs]:
    """Its place in a prompt, and the vision encoder's inputs unless it has been encoded."""
    if encoded := features.cached(call.cache, shown.digest):
        return encoded.layout, {}
    assert shown.pixels is not None, "the call's cache keeps whatever it once found"
    if isinstance(shown.pixels, Frames):
        return lay_out_video(call.shared.model, shown.pixels)
    return lay_out_image(call.shared.model, shown.pixels)


def longest_prompt(call: Call) -> list[Message]:
    """A claim is checked one sentence at a time."""
    if call.plan.statement and call.is_read_off and not call.options.choices:
        return check_prompt(call.conversation, call.plan.statement)
    if call.task != "claim":
        return call.prompt
    sentences = (sentence.text for sentence in words.sentences(call.claim))
    return check_prompt(call.conversation, max(sentences, key=len, default=call.claim))
