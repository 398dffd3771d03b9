"""Replies that are read off the model's next token: a choice, or a verdict."""

from smartsight.answer import Candidate
from smartsight.language import words
from smartsight.pipeline.context import Context
from smartsight.pipeline.probes import ModelProbes
from smartsight.pipeline.reply import Reply, usage_of
from smartsight.runtime.prefill import Prefix


def read_off(context: Context, probes: ModelProbes) -> Reply:
    call = context.call
    winner = 0
    if replies := call.plan.replies:
        if call.plan.statement:
            prefix = probes.prefill_check(call.plan.statement)
        else:
            prefix = probes.prefill_plain_question()
        candidates = [_candidate(context, prefix, text) for text in replies[:2]]
    elif call.task == "claim":
        [sentence] = words.sentences(call.claim)
        prefix = probes.prefill_check(call.plan.statement or sentence.text)
        candidates = [_candidate(context, prefix, call.claim)]
    elif call.task == "yes":
        statement = call.plan.statement
        prefix = (
            probes.prefill_check(statement) if statement else context.prefill(call.conversation, "")
        )
        candidates = [_candidate(context, prefix, "Yes")]
    else:
        # Each choice is a candidate of one token, its letter. They share their attention, so the
        # paper's rule leaves the most probable.
        prefix, tokens, logprobs = probes.letters(len(call.options.choices))
        candidates = [
            _candidate(context, prefix, text, (token,), (logprob,))
            for text, token, logprob in zip(call.options.choices, tokens, logprobs, strict=True)
        ]
        winner = logprobs.index(max(logprobs))
    usage = usage_of(prefix, output_tokens=1)
    return Reply(tuple(candidates), winner, candidates[-1].tac, usage, prefix.logits[0])


def _candidate(
    context: Context,
    prefix: Prefix,
    text: str,
    token_ids: tuple[int, ...] = (),
    logprobs: tuple[float, ...] = (),
) -> Candidate:
    attention = prefix.attention.double().numpy()
    tac = context.tac(attention)
    return Candidate(
        text=text,
        token_ids=token_ids,
        logprobs=logprobs,
        tac=tac,
        early_tac=tac,
        vav_token=None,
        frame_attention=tuple(attention.tolist()),
        opening=text,
        finish_reason="stop",
        signals={},
    )
