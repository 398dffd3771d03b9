"""One conversation's way through the engine: frames, prefix, candidates, answer."""

import secrets
from collections.abc import Generator, Sequence
from contextlib import ExitStack

import numpy as np

from smartsight.answer import Answer, Candidate, Usage
from smartsight.cache import CallCache
from smartsight.confidence import gate
from smartsight.confidence.signals import token_probability
from smartsight.control import Control
from smartsight.decoding import selection
from smartsight.decoding.draft import Draft
from smartsight.decoding.prefill import Prefill
from smartsight.decoding.race import Race
from smartsight.decoding.runtime import Runtime
from smartsight.decoding.vision import PendingVideo
from smartsight.messages import Message, videos_in
from smartsight.models.prompt import build_prompt
from smartsight.options import Options
from smartsight.scoring import Tac, segment_starts, tac_score


class Call:
    """Construction reads the videos, which can overlap with another call's use of the model."""

    def __init__(
        self,
        runtime: Runtime,
        cache: CallCache,
        messages: Sequence[Message],
        options: Options,
        control: Control,
    ) -> None:
        self._runtime, self._cache, self._messages = runtime, cache, messages
        self._options, self._control = options, control
        self._seed = secrets.randbits(31) if options.seed is None else options.seed
        num_frames = options.num_frames or runtime.model.family.num_frames
        self._videos = [PendingVideo(v, num_frames, cache, control) for v in videos_in(messages)]
        self._temperatures = selection.temperatures(options, has_video=bool(self._videos))

    def answer(self) -> Answer:
        """With the gate's verdict, which the caller has to enforce."""
        with self._runtime.exclusive(self._control), ExitStack() as stack:
            self._prepare(stack)
            if not gate.applies(self._messages, self._options):
                return self._attempt(0)
            # Greedy decoding would only give the same answer again.
            attempts = self._options.max_attempts if any(self._temperatures) else 1
            return gate.judge(self._attempt, attempts, self._options)

    def stream(self) -> Generator[str | Answer, None, None]:
        """Ungated. The model is free between pieces, so a slow reader holds up nobody."""
        sent = ""
        with ExitStack() as stack:
            with self._runtime.exclusive(self._control):
                self._prepare(stack)
                race, winner = self._select(0)
            while not winner.finish_reason:
                if piece := winner.stream.settled[len(sent) :]:
                    sent += piece
                    yield piece
                with self._runtime.exclusive(self._control):
                    race.advance(winner)
            with self._runtime.exclusive(self._control):
                answer = self._conclude(race, winner)
        if rest := answer.text[len(sent) :]:
            yield rest
        yield answer

    def _prepare(self, stack: ExitStack) -> None:
        runtime = self._runtime
        layouts = [video.layout(runtime) for video in self._videos]
        prompt = build_prompt(runtime.model, self._messages, layouts)
        videos = [video.encode(runtime) for video in self._videos]
        self._prefill = Prefill(runtime, prompt, videos, self._cache, self._control)
        self._workspace = stack.enter_context(runtime.workspaces.lend(prompt, self._prefill.runs))
        self._step_sizes = np.array([len(tokens) for tokens in prompt.step_tokens])
        self._segment_starts = segment_starts(
            [video.motion.result() for video in videos], self._options.segment_threshold
        )

    def _attempt(self, number: int) -> Answer:
        race, winner = self._select(number)
        while not winner.finish_reason:
            race.advance(winner)
        return self._conclude(race, winner)

    def _select(self, attempt: int) -> tuple[Race, Draft]:
        options = self._options
        race = Race(
            self._runtime.model,
            self._prefill,
            self._workspace,
            self._temperatures,
            (self._seed, attempt),
            options,
            self._control,
        )
        race.run()
        scores = [tac.score if (tac := self._compared_on(d)) else 0.0 for d in race.drafts]
        winner = selection.choose(race.drafts, scores, options)
        race.resume(winner)
        return race, winner

    def _conclude(self, race: Race, winner: Draft) -> Answer:
        prefill = self._prefill
        assert winner.finish_reason
        assert winner.saved is not None
        prefill.remember(winner.token_ids, winner.saved)
        return Answer(
            text=winner.stream.text,
            confidence=token_probability(winner.logprobs) if self._videos else None,
            calibrated=False,
            kind="open",
            tac=self._tac(winner, None),
            seed=self._seed,
            finish_reason=winner.finish_reason,
            usage=Usage(
                input_tokens=len(prefill.prompt),
                cached_input_tokens=prefill.cached_tokens,
                output_tokens=len(winner.token_ids),
            ),
            candidates=tuple(map(self._candidate, race.drafts)),
            winner=winner.index,
            times_s=tuple(time_s for video in prefill.videos for time_s in video.layout.times_s),
            segment_starts=tuple(self._segment_starts),
        )

    def _candidate(self, draft: Draft) -> Candidate:
        return Candidate(
            text=draft.stream.text,
            token_ids=tuple(draft.token_ids),
            logprobs=tuple(draft.logprobs),
            tac=self._compared_on(draft),
            vav_token=draft.vav_token,
            frame_attention=tuple(draft.attention().tolist()),
        )

    def _compared_on(self, draft: Draft) -> Tac | None:
        return self._tac(draft, draft.vav_token if self._options.early_stop else None)

    def _tac(self, draft: Draft, tokens: int | None) -> Tac | None:
        if not self._videos:
            return None
        return tac_score(draft.attention(tokens) / self._step_sizes, self._segment_starts)
