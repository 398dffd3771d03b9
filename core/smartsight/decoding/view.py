"""One set of frames from a conversation's videos, and the prompts that show them."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from smartsight.cache import CallCache
from smartsight.control import Control
from smartsight.decoding.prefill import Prefill
from smartsight.decoding.runtime import Runtime
from smartsight.decoding.vision import Encoded, EncodedVideo, PendingImage, PendingVideo
from smartsight.messages import Message, last_question, media_in, videos_in
from smartsight.models.family import Layout
from smartsight.models.prompt import Prompt, build_prompt, check_fits
from smartsight.options import Options
from smartsight.scoring import Tac, segment_starts, tac_score
from smartsight.video import Image, Video
from smartsight.video.url import Url

# Each look moves the frames by this share of their spacing. The golden ratio never comes back to
# a place, and always lands in the widest gap.
_SHIFT = (5**0.5 - 1) / 2


class View:
    """Construction reads the frames, which can overlap with another call's use of the model.

    Everything else needs the model's lock. `look` counts from 0.
    """

    def __init__(
        self,
        runtime: Runtime,
        cache: CallCache,
        messages: Sequence[Message],
        options: Options,
        control: Control,
        look: int = 0,
    ) -> None:
        self.runtime, self.cache, self.control, self._options = runtime, cache, control, options
        self._messages = messages
        num_frames = runtime.model.frame_count(options.num_frames)
        phase = (0.5 + look * _SHIFT) % 1
        self._pending = [
            PendingVideo(part, num_frames, phase, cache, control)
            if isinstance(part, Video)
            else PendingImage(part, cache, control)
            for part in fetch_media(messages, options, cache, control)
        ]
        self.digests = tuple(pending.digest for pending in self._pending)

    def lay_out(self, messages: Sequence[Message]) -> tuple[Prompt, list[Layout]]:
        """Without encoding any video."""
        layouts = [pending.layout(self.runtime) for pending in self._pending]
        return build_prompt(self.runtime.model, messages, layouts), layouts

    def check_fits(self, messages: Sequence[Message]) -> None:
        check_fits(self.runtime.model, *self.lay_out(messages))

    @cached_property
    def _media(self) -> list[Encoded]:
        return [pending.encode(self.runtime) for pending in self._pending]

    @property
    def videos(self) -> list[EncodedVideo]:
        return [encoded for encoded in self._media if isinstance(encoded, EncodedVideo)]

    def prefill(self, messages: Sequence[Message], reply: str | None = None) -> Prefill:
        layouts = [encoded.layout for encoded in self._media]
        prompt = build_prompt(self.runtime.model, messages, layouts, reply)
        return Prefill(self.runtime, prompt, self._media, self.cache, self.control)

    @property
    def shows_nothing(self) -> bool:
        return all(isinstance(own, EncodedVideo) and own.featureless for own in self._media)

    def shown(self) -> dict[str, Any]:
        """The fields of an `Answer` that say what was asked, and about what."""
        return {
            "question": last_question(self._messages),
            "video_names": tuple(video.name for video in videos_in(self._messages)),
            "pictures": tuple(preview for video in self.videos for preview in video.previews),
            "times_s": tuple(time_s for video in self.videos for time_s in video.layout.times_s),
            "segment_starts": self.segment_starts,
        }

    @cached_property
    def segment_starts(self) -> tuple[int, ...]:
        motions = [video.motion.result() for video in self.videos]
        return tuple(segment_starts(motions, self._options.segment_threshold))

    def tac(self, attention: NDArray[np.float64]) -> Tac | None:
        """From the attention that each time step received in all."""
        if not self.videos:
            return None
        sizes = [video.layout.step_tokens for video in self.videos for _ in video.layout.times_s]
        return tac_score(attention / sizes, self.segment_starts)


def fetch_media(
    messages: Sequence[Message], options: Options, cache: CallCache, control: Control
) -> list[Video | Image]:
    """A URL is downloaded once for a call, whatever its attempts and its questions."""
    fetched = []
    for part in media_in(messages):
        if isinstance(url := part.source, Url):
            part = copy.copy(part)
            part.source = cache.get(("download", url)) or part.fetched(options, control).source
            cache.hold(("download", url), part.source)
        fetched.append(part.fetched(options, control))
    return fetched
