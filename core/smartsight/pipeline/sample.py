"""The candidate loop of section 3.3: sample, pause each at its vanishing point, finish one."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from smartsight.answer import Candidate
from smartsight.base.control import Stage
from smartsight.errors import OutOfTokensError
from smartsight.messages import ToolCall
from smartsight.models.instructions import call_in
from smartsight.pipeline.completion import Completion
from smartsight.pipeline.context import Context
from smartsight.pipeline.reply import Partial, Reply, usage_of
from smartsight.pipeline.select import Selection, ready_to_compare
from smartsight.pipeline.text import TextStream
from smartsight.runtime.prefill import Prefix, remember
from smartsight.runtime.sampling import Sampler
from smartsight.runtime.scheduler import Scheduler
from smartsight.runtime.workspace import borrow_lane


@dataclass(frozen=True)
class Samples:
    context: Context
    prefix: Prefix
    scheduler: Scheduler
    completions: Sequence[Completion]


@contextmanager
def sample(context: Context, prefix: Prefix, attempt: int) -> Iterator[Samples]:
    """Run the candidates until each has ended or paused. One can resume inside the block."""
    call = context.call
    decoder = call.shared.decoder
    # With a grammar, that alone says when an answer may end.
    min_tokens = 0 if context.grammar else call.options.min_new_tokens
    seed = call.seed, attempt
    sampler = Sampler(decoder, prefix.prompt.token_ids, call.temperatures, seed, min_tokens)
    completions = [
        new_completion(context, prefix, index) for index in range(len(call.temperatures))
    ]
    with borrow_lane(decoder, prefix, len(completions)) as lane:
        scheduler = Scheduler(lane, prefix, sampler)
        scheduler.start(completions)
        running = completions
        while running:
            for completion in running:
                completion.read_newest_token()
            for completion in ready_to_compare(running, completions, call):
                scheduler.pause(completion)
                completion.opening = completion.text
            running = [completion for completion in running if completion.is_running]
            if running:
                _checkpoint(context, "sampling", running[0])
                scheduler.step(running)
        yield Samples(context, prefix, scheduler, completions)


def finish(samples: Samples, selection: Selection) -> Generator[Partial, None, Reply]:
    """Write the winner to its end. A call that streams is given its text as it settles."""
    context, scheduler = samples.context, samples.scheduler
    winner = samples.completions[selection.winner]
    if not winner.finish_reason:
        scheduler.resume(winner)
        while not winner.finish_reason:
            if context.call.streams:
                # The model is free meanwhile, so that a slow reader holds up nobody.
                with context.call.model_lock.set_aside():
                    text = "" if winner.is_json else winner.stream.settled  # JSON comes whole
                    yield Partial(winner.stream.settled_reasoning, text)
            _checkpoint(context, "finishing", winner)
            scheduler.step([winner])
            winner.read_newest_token()
        scheduler.pause(winner)
    assert winner.state
    remember(context.call.cache, samples.prefix, winner.token_ids, winner.state)
    context.favour_features()
    return Reply(
        candidates=candidates_of(samples, selection),
        winner=winner.index,
        tac=context.tac(winner.attention()),
        usage=usage_of(samples.prefix, len(winner.token_ids), winner.stream.reasoning_tokens),
        first_logits=samples.prefix.logits[0],
        completions=samples.completions,
        reasoning=winner.stream.reasoning,
        tool_calls=_tool_calls(winner),
    )


def _tool_calls(winner: Completion) -> tuple[ToolCall, ...]:
    if not winner.is_json:
        return ()
    if winner.finish_reason != "stop" or winner.stream.is_reasoning:
        raise OutOfTokensError(
            f"The answer ran out of tokens after {len(winner.token_ids)}, before its JSON was "
            "complete. Raise max_new_tokens, or limit the schema's strings and lists."
        )
    call = call_in(winner.text, winner.options)
    return (ToolCall(*call),) if call else ()


def candidates_of(samples: Samples, selection: Selection) -> tuple[Candidate, ...]:
    tac = samples.context.tac
    return tuple(
        Candidate(
            text=completion.text,
            token_ids=tuple(completion.token_ids),
            logprobs=tuple(completion.logprobs),
            tac=tac(completion.attention(completion.compared_tokens)),
            early_tac=tac(completion.attention(completion.vav_token)),
            vav_token=completion.vav_token,
            frame_attention=tuple(completion.attention().tolist()),
            opening=completion.opening,
            finish_reason=completion.finish_reason,
            signals={name: values[completion.index] for name, values in selection.signals.items()},
            to_video=tuple(float(row.sum()) for row in completion.to_steps),
            to_text=tuple(completion.to_text),
        )
        for completion in samples.completions
    )


def new_completion(context: Context, prefix: Prefix, index: int) -> Completion:
    model, options, grammar = context.call.shared.model, context.call.options, context.grammar
    stop = (*options.stop, *model.stop_strings) if options.allows_prose else ()
    reasons_first = prefix.prompt.reasons_first
    return Completion(
        index=index,
        stream=TextStream(model.processor.tokenizer, stop, reasons_first, grammar is not None),
        options=options,
        stop_ids=context.call.shared.decoder.stop_ids,
        room=model.context_tokens - len(prefix.prompt),
        answer_grammar=grammar and grammar.copy(),
    )


def _checkpoint(context: Context, stage: Stage, completion: Completion) -> None:
    most = completion.stream.reasoning_tokens + completion.options.max_new_tokens
    context.call.control.checkpoint(stage, len(completion.token_ids), min(most, completion.room))
