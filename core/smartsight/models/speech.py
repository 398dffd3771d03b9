"""A video's speech as cues, through Whisper."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import av
import numpy as np
import torch
from av.container import InputContainer
from numpy.typing import NDArray
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from smartsight.base.control import Control
from smartsight.base.threads import Lock
from smartsight.media.container import decoded
from smartsight.media.subtitles import Cue
from smartsight.models.hub import for_weights, reachable_or_cached
from smartsight.models.loading import canonical_name, naming_errors, without_warnings
from smartsight.runtime.backends import choose_dtype

_RATE = 16_000
_LOGGERS = "transformers.generation.utils", "transformers.models.whisper.generation_whisper"
_PIECE_S = 300  # of sound in memory at a time
_SILENCE = 1e-3  # Whisper invents words where there is no sound


class Transcriber:
    def __init__(self, network: Any, processor: Any) -> None:
        self._network = network
        self._processor = processor
        self._lock = Lock()

    def cues(self, container: InputContainer, origin_s: float, control: Control) -> list[Cue]:
        found = []
        for start_s, samples in _pieces(container):
            control.raise_if_stopped()
            if abs(samples).max() < _SILENCE:
                continue
            for cue in self._transcribe(samples, control):
                heard = samples[int(cue.start_s * _RATE) : int(cue.end_s * _RATE) + 1]
                if cue.text and abs(heard).max(initial=0) >= _SILENCE:
                    shift_s = start_s - origin_s
                    found.append(Cue(cue.start_s + shift_s, cue.end_s + shift_s, cue.text))
        return found

    def _transcribe(self, samples: NDArray[np.float32], control: Control) -> list[Cue]:
        inputs = self._processor(
            np.pad(samples, (0, max(30 * _RATE - len(samples), 0))),
            sampling_rate=_RATE,
            truncation=False,
            padding="longest",
            return_attention_mask=True,
            return_tensors="pt",
        ).to(self._network.device, self._network.dtype)
        with self._lock.held(), torch.inference_mode(), without_warnings(*_LOGGERS):
            [segments] = self._network.generate(
                **inputs,
                monitor_progress=lambda _: control.raise_if_stopped(),  # for each 30 s
                return_timestamps=True,
                return_segments=True,
                condition_on_prev_tokens=False,
                temperature=0.0,
                no_speech_threshold=0.6,
                logprob_threshold=-1.0,
            )["segments"]
        texts = self._processor.tokenizer.batch_decode(
            [segment["tokens"] for segment in segments],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=False,
        )
        return [
            Cue(float(segment["start"]), float(segment["end"]), text.strip())
            for segment, text in zip(segments, texts, strict=False)  # [] decodes as one text
        ]


def load_transcriber(name: str, device: torch.device, local_files_only: bool) -> Transcriber:
    name = canonical_name(name)
    hub = reachable_or_cached(name, {"local_files_only": local_files_only})
    with naming_errors(name):
        processor = WhisperProcessor.from_pretrained(name, **hub)
        network: Any = WhisperForConditionalGeneration.from_pretrained(
            name, dtype=choose_dtype(None, device), **for_weights(hub)
        )
    return Transcriber(network.to(device).eval(), processor)


def _pieces(container: InputContainer) -> Iterator[tuple[float, NDArray[np.float32]]]:
    """The main sound track in mono, each piece with its start."""
    stream = container.streams.best("audio")
    if not isinstance(stream, av.AudioStream) or not stream.codec_context:
        return
    resampler = last_format = None
    start_s = 0.0
    length = 0
    parts: list[NDArray[Any]] = []
    for frame in chain.from_iterable(map(decoded, container.demux(stream))):
        audio_format = frame.layout.name, frame.sample_rate, frame.format.name
        if resampler is None or audio_format != last_format:  # a broadcast can change it midway
            resampler = av.AudioResampler("flt", "mono", _RATE)
            last_format = audio_format
        if not parts and frame.time is not None:
            start_s = frame.time
        for resampled in resampler.resample(frame):
            parts.append(resampled.to_ndarray()[0])
            length += len(parts[-1])
        if length >= _PIECE_S * _RATE:
            yield start_s, np.concatenate(parts, dtype=np.float32)
            start_s += length / _RATE
            length = 0
            parts = []
    if parts:
        yield start_s, np.concatenate(parts, dtype=np.float32)
