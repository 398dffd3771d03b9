"""Running a call through the pipeline, for one whole answer or as a stream."""

from collections.abc import Generator

from smartsight.answer import Answer, Reasoning, Streamed
from smartsight.confidence import gate
from smartsight.pipeline.ask import ask
from smartsight.pipeline.call import Call
from smartsight.pipeline.memory import retry_if_out_of_memory
from smartsight.pipeline.reply import Partial
from smartsight.pipeline.verify import verify


def whole(call: Call) -> Answer:
    """The pipeline's answer. A rejected claim is returned, and never raised."""
    [answer] = retry_if_out_of_memory(verify if call.task == "claim" else ask, call)
    assert isinstance(answer, Answer)
    return gate.enforce(answer, call.options) if call.task == "answer" else answer


def streamed(call: Call) -> Generator[Streamed]:
    """The same pipeline's text, in pieces, and then its answer."""
    sent = Partial("", "")
    for item in retry_if_out_of_memory(ask, call):
        if isinstance(item, Partial):
            sent = yield from _unsent(item, sent)
        else:
            answer = item
    answer = gate.enforce(answer, call.options)
    call.cache.release()  # the caller may keep this generator without exhausting it
    yield from _unsent(Partial(answer.reasoning, answer.text), sent)
    yield answer


def _unsent(written: Partial, sent: Partial) -> Generator[Streamed, None, Partial]:
    """Yield what is new. A second try, after memory ran out, writes the same from its start."""
    if reasoning := written.reasoning[len(sent.reasoning) :]:
        yield Reasoning(reasoning)
    if text := written.text[len(sent.text) :]:
        yield text
    return Partial(sent.reasoning + reasoning, sent.text + text)
