"""Keeping the part of an answer that meets a threshold."""

from dataclasses import replace

from smartsight.answer import Answer


def without_doubtful_sentences(answer: Answer, least: float) -> Answer | None:
    """Prose keeps the sentences that meet `least`, and is as sure as the weakest of them.

    None if there is nothing to cut, or nothing to keep.
    """
    sentences = [span for span in answer.spans if span.level == "sentence"]
    kept = [span for span in sentences if span.confidence >= least]
    is_prose = answer.kind == "open" and answer.trace is not None and not answer.trace.is_json
    if not is_prose or len(kept) in (0, len(sentences)):
        return None
    text = ""
    spans = []
    for sentence in kept:
        gap = answer.text[len(answer.text[: sentence.start].rstrip()) : sentence.start]
        text += (gap or " ") if text else ""
        by = len(text) - sentence.start
        inside = (s for s in answer.spans if sentence.start <= s.start and s.end <= sentence.end)
        spans += [replace(span, start=span.start + by, end=span.end + by) for span in inside]
        text += sentence.text
    update = {
        "text": text,
        "reasoning": "",
        "spans": tuple(spans),
        "confidence": min(sentence.confidence for sentence in kept),
        "calibrated": False,
        "why_uncalibrated": answer.why_uncalibrated or "it was trimmed",
    }
    return answer.model_copy(update=update)
