"""How far the candidates are written, and which of them wins.

`selection="tac"` is the paper. Under `"auto"`, the first candidate is the greedy answer, and the
model's profile names the rule.
"""

from collections.abc import Sequence
from typing import NamedTuple

from smartsight.confidence import rules
from smartsight.language import replies, words
from smartsight.pipeline.call import Call
from smartsight.pipeline.completion import Completion
from smartsight.pipeline.probes import ModelProbes
from smartsight.pipeline.subjects import assertions_of
from smartsight.scoring import best_candidate


class Selection(NamedTuple):
    winner: int
    signals: dict[str, list[float]]  # what the candidates were compared on, with each one's value


def ready_to_compare(
    running: Sequence[Completion], completions: Sequence[Completion], call: Call
) -> list[Completion]:
    """Those of the running candidates that have ended, or have gone far enough to pause."""
    greedy = completions[0]
    limit = _compared_tokens(call)
    if len(completions) == 1:  # it has no rival to wait for
        return list(running)
    if not call.options.early_stop:
        return [c for c in running if c.finish_reason]
    if greedy.is_json and call.options.selection == "auto":
        # The greedy one wins, and its rivals have to reach its last field to have an opinion.
        enough = len(greedy.token_ids) + rules.SHORT_ANSWER_TOKENS
        is_known = greedy.finish_reason is not None
        return [c for c in running if c.finish_reason or (is_known and len(c.token_ids) >= enough)]
    if not limit:
        return [c for c in running if c.finish_reason or c.vav_token is not None]
    if _is_verdict_or_letter(greedy, call):
        return list(running)
    if _is_short(greedy):  # it has won, and its rivals only have to show whether they agree
        limit = 2 * rules.SHORT_ANSWER_TOKENS
    return [c for c in running if c.finish_reason or c.answer_tokens >= limit]


def select(completions: Sequence[Completion], call: Call, probes: ModelProbes) -> Selection:
    if len(completions) == 1:
        return Selection(0, {})
    greedy = completions[0]
    signals = {}
    if call.options.selection == "tac":
        signals["tac"] = _compare(completions, "tac", call, probes)
        winner = best_candidate(signals["tac"], [sum(c.logprobs) for c in completions])
    elif greedy.is_json:  # the greedy one wins, unless it has looped until its tokens ran out
        winner = next((c.index for c in completions if c.is_json and c.finish_reason == "stop"), 0)
    elif _is_short(greedy) or (_compared_tokens(call) and _is_verdict_or_letter(greedy, call)):
        winner = 0
    else:
        rule = call.profile.rule
        signals = {
            name: _compare(completions, name, call, probes) for name in rules.RULE_SIGNALS[rule]
        }
        winner = rules.by_rule(rule, [_is_short(c) or c.is_json for c in completions], signals)
    if call.options.all_signals and not _is_verdict_or_letter(greedy, call):
        signals |= {
            name: _compare(completions, name, call, probes) for name in ("agreement", "image_text")
        }
    return Selection(winner, signals)


def _compare(
    completions: Sequence[Completion], name: str, call: Call, probes: ModelProbes
) -> list[float]:
    texts = [completion.text for completion in completions]
    if name == "image_text":
        return probes.match(texts)
    if name == "agreement":
        stems = [assertions_of(text, call) for text in texts]
        return [words.agreement(one, stems[:at] + stems[at + 1 :]) for at, one in enumerate(stems)]
    tacs = [probes.tac(c.attention(c.compared_tokens)) for c in completions]
    return [tac.score if tac else 0.0 for tac in tacs]


def _compared_tokens(call: Call) -> int | None:
    return call.profile.compared_tokens if call.options.selection == "auto" else None


def _is_short(completion: Completion) -> bool:
    return rules.is_short(len(completion.token_ids), completion.finish_reason is not None)


def _is_verdict_or_letter(greedy: Completion, call: Call) -> bool:
    """Whether it is a yes, a no or a letter. Shared words do not say which of those is right."""
    # An unfinished "No" may yet become "None". The added letter keeps its last word from counting.
    text = greedy.text if greedy.finish_reason else f"{greedy.text}x"
    if replies.chosen(text, replies.listed_choices(call.question)) is not None:
        return True
    return call.plan.may_be_yes_no and replies.verdict(text) is not None
