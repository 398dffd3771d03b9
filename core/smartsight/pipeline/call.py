"""What one call asks, and what it is answered with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from smartsight.base.cache import CallCache
from smartsight.base.control import Control
from smartsight.base.threads import result_of
from smartsight.confidence import gate
from smartsight.confidence.profile import Profile
from smartsight.language import replies
from smartsight.media import Video
from smartsight.messages import Message, before_the_question, last_question, videos_in, with_more
from smartsight.models.instructions import as_plain_turns, instructed
from smartsight.models.intent import IntentClassifier
from smartsight.models.shared import ModelLock, SharedModel
from smartsight.options import Options, Request
from smartsight.pipeline.plan import Plan
from smartsight.trace import Settings

# What the last message is: something to answer, a claim, or a question whose yes is to be weighed.
Task = Literal["answer", "claim", "yes"]

_OF_ONE_QUESTION = {"choices", "min_confidence", "min_tac", "max_attempts"}
# A small model otherwise copies a line, and one word cannot be checked against the lines.
_IN_A_SENTENCE = "Answer in one full sentence. "


@dataclass(frozen=True)
class Call:
    shared: SharedModel
    cache: CallCache
    messages: Sequence[Message]  # as the caller gave them
    options: Request
    profile: Profile
    control: Control
    seed: int
    task: Task = "answer"
    streams: bool = False
    plan: Plan = field(default_factory=Plan)  # `evidence.py` fills it in

    def about(self, video: Video | None, text: str, task: Task) -> Call:
        """A side call with one plain turn. It has no gate, and holds nothing of this call's."""
        options = self.options.model_dump(include=Options.model_fields.keys() - _OF_ONE_QUESTION)
        return replace(
            self,
            cache=CallCache(self.cache.shared),
            messages=[Message("user", [video, text] if video else [text])],
            options=Request.model_construct(**options),
            control=self.control.silent(),
            task=task,
            streams=False,
            plan=Plan(),
        )

    @cached_property
    def model_lock(self) -> ModelLock:
        return ModelLock(self.shared, self.control)

    @property
    def classifier(self) -> IntentClassifier:
        return result_of(self.shared.auxiliary.classifier(self.options.text_model), self.control)

    @property
    def can_classify(self) -> bool:
        return self.shared.auxiliary.can_classify(self.options.text_model, self.control)

    @property
    def is_gated(self) -> bool:
        return gate.applies(self.messages, self.options)

    @property
    def is_read_off(self) -> bool:
        """Whether the answer is read off the next token's probabilities, and not sampled."""
        return self.task != "answer" or bool(self.options.choices or self.plan.replies)

    @cached_property
    def conversation(self) -> list[Message]:
        """The messages as turns that any chat template can show, with any choices listed."""
        turns = as_plain_turns(self.messages)
        if self.task == "answer" and self.options.choices:
            return with_more(turns, replies.offer(self.options.choices))
        return turns

    @cached_property
    def with_lines(self) -> list[Message]:
        """The conversation, with the lines of speech and screen text that bear on its question."""
        if not (lines := self.plan.quoted_lines()):
            return self.conversation
        is_prose = not (self.is_read_off or self.options.is_constrained)
        is_prose &= not replies.listed_choices(self.question)
        advice = _IN_A_SENTENCE if is_prose and self.plan.grounds.by_words else ""
        return before_the_question(self.conversation, f"{lines}\n\n{advice}")

    @cached_property
    def prompt(self) -> list[Message]:
        """The same, with the instructions for any tools or schema."""
        return instructed(self.with_lines, self.options)

    @cached_property
    def question(self) -> str:
        return last_question(self.conversation if self.is_read_off else self.messages)

    @property
    def claim(self) -> str:
        """The text of a call to `verify`, exactly as it was given."""
        return "".join(part for part in self.messages[-1].parts if isinstance(part, str))

    @cached_property
    def temperatures(self) -> list[float]:
        """One for each candidate. Under `selection="auto"`, the first is the greedy answer."""
        options = self.options
        # Without a video there is no score to choose by, and greedy candidates are all alike.
        if not videos_in(self.messages) or not options.temperature:
            return [options.temperature]
        if self.plan.grounds.by_words:  # attention to the frames says nothing of such answers
            return [0.0]
        first = 0.0 if options.selection == "auto" else options.temperature
        return [first] + [options.temperature] * (options.num_candidates - 1)


def settings_of(shared: SharedModel, options: Options) -> Settings:
    return Settings(
        num_frames=shared.model.frame_count(options.num_frames),
        quantize=shared.quantize,
        **options.model_dump(include={"num_candidates", "temperature", "selection", "early_stop"}),
    )
