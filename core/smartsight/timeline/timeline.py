"""What a video holds, by time. Each part is built when it is first needed, and then cached."""

import warnings
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

from smartsight.base.cache import CallCache
from smartsight.base.control import Control
from smartsight.base.threads import result_of
from smartsight.media import Video
from smartsight.media.subtitle_files import UnusedSubtitlesError, choose_sidecar, readable_sidecars
from smartsight.media.subtitles import Cue
from smartsight.models.auxiliary import AuxiliaryModels
from smartsight.models.image_text import ImageTextEncoder
from smartsight.models.sentences import SentenceEncoder
from smartsight.options import Options
from smartsight.timeline import vectors
from smartsight.timeline.lines import Lines, Passage, Source, lines_of
from smartsight.timeline.saved import SavedParts
from smartsight.timeline.screen import screen_text
from smartsight.timeline.transcript import may_have_speech, transcript
from smartsight.timeline.windows import Shots, Window, find_shots

SOURCES: tuple[Source, ...] = "speech", "screen"


class Timeline:
    """One call's view of one range of a video, which has been fetched."""

    def __init__(
        self,
        video: Video,
        options: Options,
        encoder: str,
        models: AuxiliaryModels,
        cache: CallCache,
        control: Control,
    ) -> None:
        self.video = video
        self.extent = video.extent(control)
        self._options = options
        self._encoder = encoder
        self._models = models
        self._cache = cache
        self._control = control
        self._identity = ""
        self._used: dict[Hashable, Shots | Lines] = {}

    def within(self, start_s: float, end_s: float) -> Timeline:
        video = self.video.within(start_s, end_s)
        return Timeline(
            video, self._options, self._encoder, self._models, self._cache, self._control
        )

    def may_have_speech(self) -> bool:
        if self.video.words is not None:
            return any(self.video.words)
        return may_have_speech(self.video) or bool(self._sidecars())

    def windows(self) -> list[Window]:
        return self._shots().windows()

    def matches(self, windows: list[Window], query: str) -> np.ndarray:
        """The log-odds that each window is the scene that a query describes, by its images."""
        vector = vectors.embed_query(self._image_text(), query)
        return vectors.log_odds(np.array([(window.vectors @ vector).max() for window in windows]))

    def lines(self, source: Source) -> Lines:
        options = self._options
        if (known := getattr(self.video.words, source, None)) is not None:
            cues = tuple(known)
            return self._lines(source, cues, lambda: list(cues))
        if source == "screen":
            return self._lines(source, (options.screen_text, self._encoder), self._screen_text)
        sidecars = self._sidecars()
        subtitles = tuple((path.name, _identity_of(Video(path))) for path in sidecars)
        settings = subtitles, options.speech, options.speech_model, options.language
        return self._lines(source, settings, lambda: self._speech(sidecars))

    def passages(self, query: str, count: int) -> list[Passage]:
        """The lines that bear most on a query, best first."""
        [meaning] = self._sentences().meanings([query])
        found = []
        for source in SOURCES:
            lines = self.lines(source)
            relevances = lines.relevances(query, meaning)
            best = np.argsort(-relevances, kind="stable")[:count].tolist()
            found += [lines.passage(source, at, float(relevances[at])) for at in best]
        return sorted(found, key=lambda passage: -passage.relevance)[:count]

    def keep(self) -> None:
        """Its parts are small and slow to make, so everything else is evicted before them."""
        for key, part in self._used.items():
            self._cache.put(key, part)

    def _shots(self) -> Shots:
        def build() -> Shots:
            return find_shots(self.video, self._image_text(), self._control)

        return self._part(Shots, ("shots", self._encoder), build)

    def _lines(self, source: Source, settings: Hashable, read: Callable[[], list[Cue]]) -> Lines:
        def build() -> Lines:
            start_s, end_s = self.extent.start_s, self.video.end_s or np.inf
            inside = [cue for cue in read() if cue.end_s > start_s and cue.start_s < end_s]
            return lines_of(inside, source, self._sentences())

        return self._part(Lines, (source, settings, self._options.text_model), build)

    def _speech(self, sidecars: list[Path]) -> list[Cue]:
        sidecar = None
        if isinstance(self.video.source, Path):
            sidecar, problems = choose_sidecar(self.video.source, sidecars)
            for path, cause in problems.items():
                if not isinstance(cause, UnusedSubtitlesError):
                    warnings.warn(
                        f"The subtitles {path.name!r} are left out: {cause}", stacklevel=1
                    )
        return transcript(self.video, sidecar, self._options, self._models, self._control)

    def _screen_text(self) -> list[Cue]:
        if not self._options.screen_text:
            return []
        reader = self._models.text_reader()
        spans_s = self._shots().spans_s.tolist()
        return screen_text(self.video, spans_s, result_of(reader, self._control), self._control)

    def _sidecars(self) -> list[Path]:
        source = self.video.source
        return readable_sidecars(source, self._options) if isinstance(source, Path) else []

    def _part[Part: (Shots, Lines)](
        self, kind: type[Part], settings: Hashable, build: Callable[[], Part]
    ) -> Part:
        self._identity = self._identity or _identity_of(self.video)
        key = "timeline", self._identity, self.video.timing, settings
        folder = self._options.timeline_cache
        is_local = isinstance(self.video.source, Path) and self.video.words is None
        saved = SavedParts(folder) if folder and is_local else None
        with self._cache.shared.lock_for(key).held(self._control):
            part: Part | None = self._cache.get(key)
            if part is None and saved and (arrays := saved.get(key)):
                part = kind(**arrays)
            if part is None:
                part = build()
                if saved:
                    saved.put(key, part._asdict())
            self._cache.put(key, part)
        self._used[key] = part
        return part

    def _image_text(self) -> ImageTextEncoder:
        return result_of(self._models.encoder(self._encoder), self._control)

    def _sentences(self) -> SentenceEncoder:
        return result_of(self._models.classifier(self._options.text_model), self._control).encoder


def _identity_of(video: Video) -> str:
    return video.stamp() or video.content_digest()
