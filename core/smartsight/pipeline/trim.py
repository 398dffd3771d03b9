"""Cutting from an answer what the model added to the lines that it was shown."""

import re
from dataclasses import replace

from smartsight.confidence.gate import is_likely
from smartsight.language import words
from smartsight.pipeline import support
from smartsight.pipeline.call import Call
from smartsight.pipeline.reply import Reply

_CLAUSE_END = re.compile(r"[,;.!?](?=\s)")
_MOST_CUTS = 6


def trimmed(reply: Reply, call: Call) -> Reply:
    """A small model often gives the fact, and then invents a reason or a sequel for it.

    If the lines support only the opening clauses, and those say something new, they are the answer.
    """
    winner = reply.candidates[reply.winner]
    if reply.completions[reply.winner].is_json or call.options.min_new_tokens:
        return reply
    text = winner.text
    openings = [f"{text[: end.start()]}." for end in _CLAUSE_END.finditer(text)][:_MOST_CUTS]
    openings = [opening for opening in openings if words.new_words(opening, call.question)]
    if not openings:
        return reply
    passages = [passage for _, passage in call.plan.passages]
    for version in (text, *reversed(openings)):
        sentences = [sentence.text for sentence in words.sentences(version)]
        if all(map(is_likely, support.judge(call, passages, sentences)[0])):
            candidates = list(reply.candidates)
            reason = winner.finish_reason if version is text else "stop"
            candidates[reply.winner] = replace(winner, text=version, finish_reason=reason)
            return replace(reply, candidates=tuple(candidates))
    return reply
