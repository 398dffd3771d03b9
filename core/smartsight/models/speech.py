"""What a voice says, through Whisper. It hears nothing but voices, for it puts words to music."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import Any

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from smartsight.base.control import Control
from smartsight.base.threads import Lock
from smartsight.errors import InputError
from smartsight.media.sound import RATE, Sound
from smartsight.media.subtitles import Cue
from smartsight.models.hub import for_weights, load_from_hub
from smartsight.models.loading import canonical_name, naming_errors, on_device, without_warnings
from smartsight.runtime.backends import Rounding, backend_for, choose_dtype

_LOGGERS = (
    "transformers.generation.utils",
    "transformers.generation.configuration_utils",
    "transformers.models.whisper.generation_whisper",
)
_WINDOW_S = 28  # of the 30 that Whisper hears at once
_BATCH = 4  # windows; a step reads the weights once for all of them
_MOST_TOKENS = 224
_LOOP_RATIO = 2.4  # Whisper's own limit on how well a text may compress


class Transcriber:
    def __init__(self, network: Any, processor: Any) -> None:
        self._network = network
        self._processor = processor
        self._lock = Lock()

    def cues(
        self, utterances: Iterable[Sound], language: str | None, control: Control
    ) -> Iterator[Cue]:
        """Without a `language`, each window's is told from its own sound."""
        options = self._language_options(language)
        windows = _packed(utterances)
        while batch := list(islice(windows, _BATCH)):
            for window, cues in zip(batch, self._transcribe(batch, options, control), strict=True):
                yield from (_on_the_clock(cue, window) for cue in _without_loops(cues))

    def _language_options(self, language: str | None) -> dict[str, str]:
        known = getattr(self._network.generation_config, "lang_to_id", None)
        if language is None or (not known and language == "en"):
            return {}
        if f"<|{language}|>" not in (known or ()):
            raise InputError(
                f"Bad option language={language!r}: the speech model does not know it. "
                "Give a code such as en, es or ja."
            )
        return {"language": language, "task": "transcribe"}

    def _transcribe(
        self, windows: Sequence[Sequence[Sound]], options: dict[str, str], control: Control
    ) -> list[list[Cue]]:
        inputs = self._processor(
            [np.concatenate([utterance.samples for utterance in window]) for window in windows],
            sampling_rate=RATE,
            return_attention_mask=True,
            return_tensors="pt",
        ).to(self._network.device, self._network.dtype)
        with self._lock.held(control), torch.inference_mode(), without_warnings(*_LOGGERS):
            heard = self._network.generate(
                **inputs,
                **options,
                monitor_progress=lambda _: control.raise_if_stopped(),
                return_timestamps=True,
                return_segments=True,
                max_new_tokens=_MOST_TOKENS,
            )["segments"]
            return [[self._cue(segment) for segment in segments] for segments in heard]

    def _cue(self, segment: dict[str, Any]) -> Cue:
        text = self._processor.tokenizer.decode(
            segment["tokens"], skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return Cue(float(segment["start"]), float(segment["end"]), text.strip())


def load_transcriber(name: str, device: torch.device, local_files_only: bool) -> Transcriber:
    name = canonical_name(name)
    dtype = choose_dtype(None, device)
    load = partial(_load, name, dtype)
    network, processor = load_from_hub(name, {"local_files_only": local_files_only}, load)
    backend_for(device, dtype).optimize_encoder(on_device(network, device), Rounding.BFLOAT16)
    return Transcriber(network, processor)


def _load(name: str, dtype: torch.dtype, hub: dict[str, Any]) -> tuple[Any, Any]:
    with naming_errors(name):
        processor = WhisperProcessor.from_pretrained(name, **hub)
        whisper = WhisperForConditionalGeneration
        return whisper.from_pretrained(name, dtype=dtype, **for_weights(hub)), processor


def _packed(utterances: Iterable[Sound]) -> Iterator[list[Sound]]:
    """A window costs the same however full it is, so utterances share one without their pauses."""
    window: list[Sound] = []
    for utterance in utterances:
        if window and sum(len(u.samples) for u in (*window, utterance)) > _WINDOW_S * RATE:
            yield window
            window = []
        window.append(utterance)
    if window:
        yield window


def _on_the_clock(cue: Cue, window: Sequence[Sound]) -> Cue:
    """Put the pauses back. Whisper's times are loose, so a sliver of an utterance is ignored."""
    lengths_s = np.array([len(utterance.samples) / RATE for utterance in window])
    offsets_s = np.cumsum(lengths_s) - lengths_s
    shares_s = np.minimum(offsets_s + lengths_s, cue.end_s) - np.maximum(offsets_s, cue.start_s)
    inside = np.flatnonzero(shares_s >= np.minimum(np.minimum(lengths_s / 2, 1), shares_s.max()))

    def clock_s(time_s: float, at: int) -> float:
        return float(window[at].start_s + np.clip(time_s - offsets_s[at], 0, lengths_s[at]))

    return Cue(clock_s(cue.start_s, inside[0]), clock_s(cue.end_s, inside[-1]), cue.text)


def _without_loops(cues: Iterable[Cue]) -> Iterator[Cue]:
    for text, same in groupby(cues, lambda cue: cue.text):
        encoded = text.encode()
        if text and len(encoded) <= _LOOP_RATIO * len(zlib.compress(encoded)):
            yield next(same)
