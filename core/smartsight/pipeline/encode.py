"""Evidence becomes features, where the cache lacks them."""

from collections.abc import Iterator, Sequence
from functools import partial

from torch import Tensor

from smartsight.base.runs import runs_of
from smartsight.base.threads import in_background
from smartsight.errors import ModelError
from smartsight.media import Frames
from smartsight.media.identity import pixels_digest
from smartsight.media.likeness import still_since
from smartsight.models.family import Inputs, Layout
from smartsight.models.json_grammar import lark_for
from smartsight.models.prompt import build_prompt, check_fits
from smartsight.pipeline import features
from smartsight.pipeline.call import Call
from smartsight.pipeline.context import Context
from smartsight.pipeline.features import Encoded, EncodedVideo
from smartsight.pipeline.shown import Shown
from smartsight.pipeline.sizing import lay_out, longest_prompt
from smartsight.runtime.backends import Backend
from smartsight.runtime.grammar import Grammar
from smartsight.scoring import measure_motion


def encode(call: Call, evidence: Sequence[Shown]) -> Context:
    """A bad schema or a prompt that is too long is refused before any frame is encoded."""
    grammar = None
    if call.options.is_constrained and not call.is_read_off:
        grammar = Grammar.compile(call.shared.grammar_tokenizer, lark_for(call.options))
    laid_out = [lay_out(call, shown) for shown in evidence]
    layouts = [layout for layout, _ in laid_out]
    model = call.shared.model
    check_fits(model, build_prompt(model, longest_prompt(call), layouts), layouts)
    media = []
    for shown, (layout, inputs) in zip(evidence, laid_out, strict=True):
        with call.shared.decoder.turns.claimed(shown.digest):
            encoded = features.cached(call.cache, shown.digest)
            encoded = encoded or _encode(call, shown, layout, inputs)
            features.store(call.cache, encoded)
        media.append(encoded)
        shown.pixels = None  # they can take hundreds of megabytes
    return Context(call, media, grammar)


def on_device(inputs: Inputs, backend: Backend) -> dict[str, Tensor]:
    return {
        name: value.to(backend.device, backend.dtype if value.is_floating_point() else None)
        for name, value in inputs.items()
        if isinstance(value, Tensor)
    }


def _encode(call: Call, shown: Shown, layout: Layout, inputs: Inputs) -> Encoded:
    model, backend = call.shared.model, call.shared.backend
    inputs = on_device(inputs, backend)
    if isinstance(shown.pixels, Frames):
        return _encode_video(call, shown.digest, shown.pixels, layout, inputs)
    call.control.checkpoint("encoding", 0, 1)
    values = model.family.encode_image(model.network, inputs)
    call.cache.put(shown.digest, _checked(call, values, layout.slots).clone())
    return Encoded(shown.digest, layout, (shown.digest,))


def _encode_video(
    call: Call, digest: str, frames: Frames, layout: Layout, inputs: Inputs
) -> EncodedVideo:
    model, backend = call.shared.model, call.shared.backend
    sizes = [model.family.slots_before_step + layout.step_tokens] * layout.steps
    sizes[-1] += model.family.slots_after_video
    per_step = model.family.frames_per_step(model.network.config)
    pixels = [frames.pixels[step * per_step :][:per_step] for step in range(layout.steps)]
    originals = list(range(layout.steps)) if call.shared.is_exact else still_since(pixels)
    # A step of another size, such as a last one with a closing token, cannot stand in.
    keys = tuple(
        pixels_digest(pixels[first if sizes[first] == size else step], layout.grid, size)
        for step, (first, size) in enumerate(zip(originals, sizes, strict=True))
    )
    missing = sorted({keys.index(key) for key in keys if call.cache.get(key) is None})
    batches = list(_batches(missing, backend.encoder_steps))
    if batches:
        call.control.checkpoint("encoding", 0, layout.steps)
        call.shared.decoder.turns.give_way()
    outputs = backend.map(partial(model.family.encode, model.network, inputs), batches)
    for steps, output in zip(batches, outputs, strict=True):
        step_sizes = [sizes[step] for step in steps]
        parts = _checked(call, output, sum(step_sizes)).split(step_sizes)
        for step, part in zip(steps, parts, strict=True):
            call.cache.put(keys[step], part.clone())  # a view would keep its whole batch alive
        call.control.checkpoint("encoding", steps.stop, layout.steps)
        call.shared.decoder.turns.give_way()
    embeddings = features.joined(call.cache, keys)[:, : model.text_config.hidden_size]
    patches = embeddings.cpu()[layout.patches].float().numpy()
    return EncodedVideo(
        digest,
        layout,
        keys,
        motion=in_background(partial(measure_motion, patches, layout.grid)),
        thumbnails=frames.thumbnails(),
        is_featureless=frames.are_featureless(),
        previews=tuple(map(frames.preview, layout.times_s)),
    )


def _batches(steps: Sequence[int], size: int) -> Iterator[range]:
    """Runs of neighbouring steps, of at most `size` each."""
    return (run[at : at + size] for run in runs_of(steps) for at in range(0, len(run), size))


def _checked(call: Call, values: Tensor, slots: int) -> Tensor:
    if len(values) != slots:
        raise ModelError(f"The vision encoder gave {len(values)} embeddings for {slots} tokens.")
    if not values.isfinite().all():
        raise ModelError("The vision encoder gave values that are not finite.")
    return values.to(call.shared.backend.device, call.shared.backend.dtype)
