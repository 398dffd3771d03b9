"""The whole way from a question to an answer."""

from collections.abc import Generator
from dataclasses import replace

from smartsight.answer import Answer, Candidate
from smartsight.confidence import gate
from smartsight.confidence.assess import assess
from smartsight.pipeline.call import Call
from smartsight.pipeline.decide import decided
from smartsight.pipeline.encode import encode
from smartsight.pipeline.evidence import with_evidence
from smartsight.pipeline.measure import measure
from smartsight.pipeline.premises import with_premises_checked
from smartsight.pipeline.probes import ModelProbes
from smartsight.pipeline.read_off import read_off
from smartsight.pipeline.reply import Partial, to_answer
from smartsight.pipeline.sample import candidates_of, finish, sample
from smartsight.pipeline.select import Selection, select
from smartsight.pipeline.shown import frames_by_attempt
from smartsight.pipeline.sizing import refuse_if_far_too_long
from smartsight.pipeline.trim import trimmed


def ask(call: Call) -> Generator[Partial | Answer]:
    """Yield the text so far, if the call streams, and last the answer with the gate's verdict."""
    refuse_if_far_too_long(call)
    attempts: list[Answer] = []
    # 1. Evidence: the ranges and lines that bear on the question. Each attempt has other frames.
    call = with_evidence(call)
    for frames in frames_by_attempt(call):
        with call.model_lock:
            context = encode(call, frames)
            probes = ModelProbes(context)
            context = replace(context, call=with_premises_checked(call, probes))
            if context.call.is_read_off:
                # A choice or a verdict is read off the next token, so nothing is sampled.
                reply = read_off(context, probes)
            else:
                # 2. Prefill: the model reads the prompt once, for all the candidates.
                prefix = context.prefill(call.prompt)
                # 3. Sample: they run together, until they are far enough to compare.
                with sample(context, prefix, attempt=len(attempts)) as samples:
                    # 4. Select: only the winner is written to its end.
                    selection = select(samples.completions, call, probes)
                    reply = yield from finish(samples, selection)
                reply = trimmed(reply, call) if call.plan.grounds.by_words else reply
                reply = decided(reply, context, probes)
            # 5. Measure: side questions and attention become plain numbers.
            trace = measure(reply, context, probes, earlier=attempts)
        # 6. Assess: a pure function turns those into a confidence.
        assessment = assess(trace, call.profile) if trace else None
        attempts.append(to_answer(reply, context, trace, assessment))
        # 7. Gate: try again, on other frames, unless the answer meets the thresholds.
        if not call.is_gated or gate.accepts(attempts[-1], call.options):
            break
    yield gate.decide(attempts, call.options) if call.is_gated else attempts[0]


def ask_for_all(call: Call) -> Generator[tuple[Candidate, ...]]:
    """Yield the candidates on even frames, with none chosen or judged."""
    refuse_if_far_too_long(call)
    frames = next(frames_by_attempt(call))
    with call.model_lock:
        context = encode(call, frames)
        with sample(context, context.prefill(call.prompt), attempt=0) as samples:
            candidates = candidates_of(samples, Selection(0, {}))
    yield candidates
