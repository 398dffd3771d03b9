"""Where a sound track has a voice, by Silero VAD."""

from collections.abc import Iterable, Iterator
from importlib.metadata import distribution

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from smartsight.media.sound import RATE, Sound
from smartsight.models.onnx import onnx_runtime

# Importing the package would set PyTorch to one thread for the whole process, so only its model
# file is used.
_MODEL = "silero_vad/data/silero_vad_16k_sequence.onnx"
_FRAME = 512  # samples for each of the model's probabilities
_CONTEXT = 64  # samples before a frame that the model also hears
_PRIMING_FRAMES = 48
_LIKELY = 0.4
_SHORTEST = np.ones(5, bool)  # frames in a row, which rules out a click
_MARGIN_FRAMES = 8  # on each side, for the soft ends of words
_QUIET = 0.3  # a recording that peaks below this is made louder
_MOST_GAIN = 100
_LONGEST_S = 25  # of one utterance


class VoiceDetector:
    def __init__(self) -> None:
        runtime = onnx_runtime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        path = str(distribution("silero-vad").locate_file(_MODEL))
        self._session = runtime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def utterances(self, pieces: Iterable[Sound]) -> Iterator[Sound]:
        """The stretches with a voice. One that runs to the end of a piece joins the next."""
        open_ended = None
        for piece in pieces:
            if open_ended:
                end_s = open_ended.start_s + len(open_ended.samples) / RATE
                if abs(piece.start_s - end_s) < _FRAME * _MARGIN_FRAMES / RATE:
                    piece = Sound(open_ended.start_s, np.append(open_ended.samples, piece.samples))
                else:
                    yield open_ended
            open_ended = None
            for first, last in self._stretches(piece.samples):
                utterance = Sound(piece.start_s + first / RATE, piece.samples[first:last])
                if last >= len(piece.samples):
                    open_ended = utterance
                else:
                    yield utterance
        if open_ended:
            yield open_ended

    def _stretches(self, samples: NDArray[np.float32]) -> Iterator[tuple[int, int]]:
        chances = self._chances(samples)
        voiced = ndimage.binary_opening(chances > _LIKELY, _SHORTEST)
        voiced = ndimage.binary_dilation(voiced, iterations=_MARGIN_FRAMES)
        longest = _LONGEST_S * RATE // _FRAME
        for [stretch] in filter(None, ndimage.find_objects(ndimage.label(voiced)[0])):
            first = stretch.start
            while stretch.stop - first > longest:  # cut where it is most like a pause
                middle = first + longest // 2
                pause = middle + int(chances[middle : first + longest].argmin())
                yield first * _FRAME, pause * _FRAME
                first = pause
            yield first * _FRAME, stretch.stop * _FRAME

    def _chances(self, samples: NDArray[np.float32]) -> NDArray[np.float32]:
        gain = np.clip(_QUIET / max(float(abs(samples).max()), 1e-9), 1, _MOST_GAIN)
        # Until the model has heard a sound for a while, it takes even music for a voice.
        primed = np.pad(samples * gain, (_CONTEXT + _PRIMING_FRAMES * _FRAME, 0), "reflect")
        padded = np.pad(primed, (0, -len(samples) % _FRAME)).astype(np.float32)
        frames = np.lib.stride_tricks.sliding_window_view(padded, _CONTEXT + _FRAME)[::_FRAME]
        state = np.zeros((1, 1, 128), np.float32)
        inputs = {"input": frames.copy(), "h": state, "c": state}
        chances: NDArray[np.float32] = self._session.run(["speech_probs"], inputs)[0].ravel()
        return chances[_PRIMING_FRAMES:]
