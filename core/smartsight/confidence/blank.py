"""A video that is one colour, or noise."""

from smartsight.language import replies, words
from smartsight.trace import Trace

_INVENTED = 0.05  # the most that anything said to be in a featureless video is believed


def cannot_see(trace: Trace) -> bool:
    """Whether a yes/no question is about a thing, and the video shows nothing at all."""
    is_denial = trace.is_featureless and trace.grounds.is_denial
    return is_denial or is_blank_for(trace, words.asked(trace.question))


def ceiling(trace: Trace, text: str) -> float:
    """The most that this text can be believed. On a blank video a model and its samples agree on
    what they invent, so the signals do not tell."""
    return _INVENTED if is_blank_for(trace, text) else 1.0


def ceiling_of_answer(trace: Trace, answer: str) -> float:
    return ceiling(trace, replies.as_statements(words.asked(trace.question), [answer])[0])


def is_blank_for(trace: Trace, text: str) -> bool:
    return trace.is_featureless and not trace.grounds.by_words and words.names_a_thing(text)
