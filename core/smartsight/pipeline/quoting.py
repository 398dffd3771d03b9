"""Which lines the model is shown, and whether they or the frames are to judge its answer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from smartsight.base.clock import clock
from smartsight.pipeline import support
from smartsight.pipeline.call import Call
from smartsight.pipeline.plan import SHORT_S, Plan, Replies, View
from smartsight.pipeline.question import Question
from smartsight.timeline.lines import Passage
from smartsight.timeline.timeline import SOURCES, Timeline
from smartsight.trace import Grounds

NOT_SAID = "I did not find that in what is said or written."
# The chances that a question is about words:
_SURELY_SEEN = 0.04  # below this, no line is even read
_SURELY_TOLD = 0.8  # above this, the frames cannot answer it
_RELEVANT = 0.5
_MOST_RELEVANT = 0.98
_MOST_BY_MATCH = 0.65  # for a line that is on the subject, but may not be the one that is meant
_WORTH_SHOWING = 0.15
_PASSAGES = 4
_RIVAL = 0.5
_NEAR = 0.25
_OVERVIEW_CHARACTERS = 2400
_FRAMES_BESIDE_LINES = 2
_LEAST_VIEW_S = 1

Found = tuple[int, Passage]  # with its video's number


def with_lines(
    call: Call,
    question: Question,
    timelines: Sequence[Timeline],
    plan: Plan,
    is_narrowed: bool = False,
) -> Plan:
    """`is_narrowed` says that the timelines are of a place that the question named."""
    if question.told < _SURELY_SEEN:
        return plan
    if question.told >= 0.5:
        support.start_loading(call)
    has_speech = any(len(timeline.lines("speech").texts) for timeline in timelines)
    is_unheard = not (has_speech or call.options.speech) and any(
        timeline.may_have_speech() for timeline in timelines
    )
    told = question.told
    is_relevant = False
    if question.form == "whole":
        found = _overview(timelines) if told >= 0.5 else []
        by_words = bool(found) and has_speech
    else:
        found = _bearing_on(question, timelines)
        relevance = found[0][1].relevance if found else 0
        if is_relevant := relevance >= _RELEVANT:
            # A line on the very subject makes it likelier that the question is about that line.
            told = float(expit(logit(told) + logit(min(relevance, _MOST_RELEVANT))))
        is_spoken = has_speech and relevance >= _NEAR
        is_surely_told = told >= _SURELY_TOLD and (has_speech or is_unheard)
        by_words = is_surely_told or (told >= 0.5 and (is_relevant or is_spoken))
        by_words = by_words or (relevance >= _NEAR and _is_gainsaid(call, question, found))
        found = found if by_words or is_relevant else []
        if is_narrowed and not is_relevant:  # "What is on the last slide?" names no subject
            found = _overview(timelines)
            by_words |= bool(found) and told >= 0.5
    may_be_told = by_words or has_speech or is_unheard or told >= _SURELY_TOLD
    is_unheard &= told >= 0.5 and not (by_words and is_relevant)
    grounds = Grounds(
        coverage=0 if is_unheard else plan.grounds.coverage,
        told=told if may_be_told else 0,
        is_unheard=is_unheard,
    )
    plan = replace(plan, passages=tuple(found), grounds=grounds)
    return _by_words(question, plan) if by_words else plan


def _is_gainsaid(call: Call, question: Question, found: Sequence[Found]) -> bool:
    """The frames cannot vouch for "There was no fire" if a line says that there was one."""
    if not question.is_whether or not (affirmed := question.affirmed(call)).is_denial:
        return False
    [implied], _ = support.judge(call, [passage for _, passage in found], [affirmed.statement])
    return implied > 0.5


def _by_words(question: Question, plan: Plan) -> Plan:
    """Every line was searched, so the whole range is covered, unless its speech went unheard."""
    update = {"by_words": True, "coverage": float(not plan.grounds.is_unheard)}
    plan = replace(plan, grounds=plan.grounds.model_copy(update=update))
    if question.form == "whole":
        return plan
    # A short clip keeps its usual frames: the question may be about them after all.
    is_one_clip = len(plan.extents) == 1 and plan.extents[0].length_s <= SHORT_S
    views = []
    for video, (start_s, end_s, _) in enumerate(plan.extents):
        if lines := [passage.line for number, passage in plan.passages if number == video]:
            start_s = max(min(lines[0].start_s, end_s - _LEAST_VIEW_S), start_s)
            end_s = min(max(lines[0].end_s, start_s + _LEAST_VIEW_S), end_s)
        views.append((View(start_s, end_s, _FRAMES_BESIDE_LINES),))
    plan = replace(plan, views=() if is_one_clip else tuple(views), statement=question.statement)
    if question.form == "when" and question.is_plain:
        # The line is quoted, since "when" may also ask for a date that the line gives.
        quotes = [f'At {clock(p.line.start_s)}: "{p.line.text}"' for _, p in plan.passages]
        relevance = plan.passages[0][1].relevance if quotes else 0
        grounds = plan.grounds.model_copy(update={"certainty": min(relevance, _MOST_BY_MATCH)})
        replies = Replies(NOT_SAID, next(iter(quotes), NOT_SAID))
        return replace(plan, grounds=grounds, replies=replies)
    return plan


def _bearing_on(question: Question, timelines: Sequence[Timeline]) -> list[Found]:
    found = _search(question.text, timelines)
    if question.earlier and not (found and found[0][1].relevance >= _RELEVANT):
        found = _search(f"{question.earlier} {question.text}", timelines)
    return found


def _search(query: str, timelines: Sequence[Timeline]) -> list[Found]:
    found = [
        (video, passage)
        for video, timeline in enumerate(timelines)
        for passage in timeline.passages(query, _PASSAGES)
        if passage.relevance >= _WORTH_SHOWING
    ]
    found.sort(key=lambda each: -each[1].relevance)
    # Beside a line that is on the very subject, far weaker ones only distract.
    return [
        each for each in found[:_PASSAGES] if each[1].relevance >= _RIVAL * found[0][1].relevance
    ]


def _overview(timelines: Sequence[Timeline]) -> list[Found]:
    """Lines from all over: from each equal part of a source, the one most typical of that part."""
    found = []
    for video, timeline in enumerate(timelines):
        for source, share in zip(SOURCES, (0.75, 0.25), strict=True):
            lines = timeline.lines(source)
            if not len(lines.texts):
                continue
            room = share * _OVERVIEW_CHARACTERS / len(timelines)
            count = np.clip(room // (np.char.str_len(lines.texts).mean() + 20), 1, len(lines.texts))
            for part in np.array_split(np.arange(len(lines.texts)), int(count)):
                passage = lines.passage(source, lines.typical_of(part), relevance=0)
                found.append((video, passage._replace(before=None, after=None)))
    return found
