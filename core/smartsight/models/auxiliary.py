"""Loading and sharing the small models: for images and text, speech, screen text and sentences."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from smartsight.base.control import Control
from smartsight.base.threads import in_background, result_of
from smartsight.errors import LoadError
from smartsight.models.hub import one_load_at_a_time
from smartsight.models.image_text import ImageTextEncoder, load_encoder
from smartsight.models.intent import Intent, IntentClassifier, load_classifier
from smartsight.models.ocr import TextReader
from smartsight.models.sentences import EntailmentModel, SentenceEncoder, load_entailment
from smartsight.models.voice import VoiceDetector
from smartsight.options import DEFAULT_ENCODER, DEFAULT_TEXT_MODEL, IndexOptions
from smartsight.runtime.backends import Rounding, choose_device

if TYPE_CHECKING:
    from smartsight.models.speech import Transcriber


_loads: WeakValueDictionary[tuple[object, ...], Future[Any]] = WeakValueDictionary()
_starting = threading.Lock()


class AuxiliaryModels:
    """Each model loads on first use, once for all who use it, and is freed with its last holder."""

    def __init__(
        self, device: str | None, local_files_only: bool, rounding: Rounding = Rounding.INT8_ENCODER
    ) -> None:
        self._device = device
        self._rounding = rounding
        self._local_files_only = local_files_only
        self._held: dict[tuple[object, ...], Future[Any]] = {}
        self._lacks_classifier = False

    def __reduce__(self) -> tuple[Any, ...]:
        return AuxiliaryModels, (self._device, self._local_files_only, self._rounding)

    def encoder(self, name: str) -> Future[ImageTextEncoder]:
        """Load the encoder in the background, so that a caller can stop waiting for it."""
        return self._start(load_encoder, name, self._rounding)

    def transcriber(self, name: str) -> Future[Transcriber]:
        return self._start(_load_transcriber, name)

    def voice_detector(self) -> Future[VoiceDetector]:
        return self._shared(VoiceDetector)

    def text_reader(self) -> Future[TextReader]:
        return self._shared(TextReader)

    def classifier(self, name: str) -> Future[IntentClassifier]:
        """Its `encoder` is the sentence encoder."""
        return self._start(load_classifier, name)

    def can_classify(self, name: str, control: Control) -> bool:
        """False where the default classifier cannot be had, as offline. That is found out once."""
        if name == DEFAULT_TEXT_MODEL and not self._lacks_classifier:
            try:
                result_of(self.classifier(name), control)
            except LoadError:
                self._lacks_classifier = True
        return name != DEFAULT_TEXT_MODEL or not self._lacks_classifier

    def entailment(self, name: str) -> Future[EntailmentModel]:
        return self._start(load_entailment, name)

    def release(self) -> None:
        self._held.clear()

    def _start[T](self, load: Callable[..., T], name: str, *others: object) -> Future[T]:
        device = choose_device(self._device)
        return self._shared(load, name, device, self._local_files_only, *others)

    def _shared[T](self, load: Callable[..., T], *arguments: object) -> Future[T]:
        key = load, *arguments
        with _starting:
            future = _loads.get(key)
            if future is None or (future.done() and future.exception()):
                future = _loads[key] = in_background(lambda: _in_turn(load, arguments))
            self._held[key] = future
        return future


class IndexModels:
    """The models that a set of `IndexOptions` names."""

    def __init__(self, options: IndexOptions) -> None:
        self._options = options
        self.auxiliary = AuxiliaryModels(options.device, options.local_files_only)

    def encoder(self) -> ImageTextEncoder:
        return self.auxiliary.encoder(self._options.encoder or DEFAULT_ENCODER).result()

    def sentence_encoder(self) -> SentenceEncoder:
        return self.auxiliary.classifier(self._options.text_model).result().encoder

    def intent(self, question: str) -> Intent:
        return self.auxiliary.classifier(self._options.text_model).result().intent(question)

    def release(self) -> None:
        self.auxiliary.release()


def _in_turn[T](load: Callable[..., T], arguments: tuple[object, ...]) -> T:
    with one_load_at_a_time.held():
        return load(*arguments)


def _load_transcriber(*arguments: Any) -> Transcriber:
    from smartsight.models.speech import load_transcriber  # Whisper takes seconds to import

    return load_transcriber(*arguments)
