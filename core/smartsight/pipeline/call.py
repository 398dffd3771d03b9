"""What one call asks, and what it is answered with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from smartsight.base.cache import CallCache
from smartsight.base.control import Control
from smartsight.confidence import gate
from smartsight.confidence.profile import Profile
from smartsight.language import replies
from smartsight.messages import Message, last_question, videos_in, with_more
from smartsight.models.instructions import as_plain_turns, instructed
from smartsight.models.shared import ModelLock, SharedModel
from smartsight.options import Options, Request
from smartsight.trace import Settings

# What the last message is: something to answer, a claim, or a question whose yes is to be weighed.
Task = Literal["answer", "claim", "yes"]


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

    @cached_property
    def model_lock(self) -> ModelLock:
        return ModelLock(self.shared, self.control)

    @property
    def is_gated(self) -> bool:
        return gate.applies(self.messages, self.options)

    @property
    def is_read_off(self) -> bool:
        """Whether the answer is read off the next token's probabilities, and not sampled."""
        return self.task != "answer" or bool(self.options.choices)

    @cached_property
    def conversation(self) -> list[Message]:
        """The messages as turns that any chat template can show, with any choices listed."""
        turns = as_plain_turns(self.messages)
        if self.task == "answer" and self.options.choices:
            return with_more(turns, replies.offer(self.options.choices))
        return turns

    @cached_property
    def prompt(self) -> list[Message]:
        """The conversation, with the instructions for any tools or schema."""
        return instructed(self.conversation, self.options)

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
        first = 0.0 if options.selection == "auto" else options.temperature
        return [first] + [options.temperature] * (options.num_candidates - 1)


def settings_of(shared: SharedModel, options: Options) -> Settings:
    return Settings(
        num_frames=shared.model.frame_count(options.num_frames),
        quantize=shared.quantize,
        **options.model_dump(include={"num_candidates", "temperature", "selection", "early_stop"}),
    )
