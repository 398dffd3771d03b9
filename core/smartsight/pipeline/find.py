"""Every range of a video in which a claim holds."""

from collections.abc import Generator, Iterable
from dataclasses import replace

from scipy.special import expit

from smartsight.confidence.gate import is_likely
from smartsight.confidence.grounds import GUESS, ceiling, chance_by_words
from smartsight.errors import InputError
from smartsight.moments import Moment, Moments
from smartsight.pipeline import places, quoting, support
from smartsight.pipeline.call import Call
from smartsight.pipeline.evidence import timelines_of
from smartsight.pipeline.plan import Plan
from smartsight.pipeline.question import Question, understand
from smartsight.pipeline.search import Search
from smartsight.pipeline.sight import can_be_seen, doubt_about_claims
from smartsight.pipeline.verify import sentences_of_claim
from smartsight.timeline.timeline import Timeline
from smartsight.trace import Grounds

_MOST_LINES = 50
_ON_THE_SUBJECT = 0.3
_TOUCHING_S = 0.5


def find(call: Call) -> Generator[Moments]:
    sentences_of_claim(call)
    if call.options.min_tac is not None:
        raise InputError("Bad option min_tac: a moment has no TAC. Use min_confidence.")
    [timeline] = timelines_of(call)
    question = understand(call)
    has_place = places.names_a_place(question, [timeline])
    if span_s := places.named_span(question, timeline) if has_place else None:
        timeline = timeline.within(*span_s)
    grounds = quoting.with_lines(call, question, [timeline], Plan((timeline.extent,))).grounds
    grounds = grounds.model_copy(update={"is_unplaced": has_place and not span_s})
    if grounds.by_words:
        ranges = _in_lines(call, question, timeline, grounds)
    else:
        ranges = _in_frames(call, question.affirmed(call), timeline)
    ranges = [replace(r, confidence=min(r.confidence, ceiling(grounds))) for r in ranges]
    least = call.options.min_confidence or 0
    found = [r for r in ranges if is_likely(r.confidence) and r.confidence >= least]
    chance = max((each.confidence for each in ranges), default=0.0)
    if grounds.is_unheard:
        chance = max(chance, GUESS)
    yield Moments(_joined(found), chance, bool(found) if call.is_gated else None)


def _in_frames(call: Call, question: Question, timeline: Timeline) -> list[Moment]:
    if not can_be_seen(call, question):
        return [Moment(*timeline.extent[:2], GUESS)]
    search = Search(call, timeline, question.statement)
    search.look_at_all(len(search.windows))
    sign = -1 if question.is_denial else 1
    doubt = doubt_about_claims(call)
    moments = []
    for index, window in enumerate(search.windows):
        chance = GUESS if search.is_unsettled(index) else expit(sign * search.log_odds(index))
        moments.append(Moment(window.start_s, window.end_s, float(doubt.temper(chance))))
    return moments


def _in_lines(call: Call, question: Question, timeline: Timeline, grounds: Grounds) -> list[Moment]:
    passages = timeline.passages(question.text, _MOST_LINES)
    ranges = []
    for done, passage in enumerate(p for p in passages if p.relevance >= _ON_THE_SUBJECT):
        call.control.checkpoint("searching", done, len(passages))
        # With its neighbours, a line would be found for what the next one says.
        alone = passage._replace(before=None, after=None)
        implied, conflict = support.judge(call, [alone if done else passage], [question.statement])
        judged = grounds.model_copy(update={"support": implied, "conflict": conflict})
        ranges.append(Moment(passage.line.start_s, passage.line.end_s, chance_by_words(judged, 0)))
    return ranges


def _joined(ranges: Iterable[Moment]) -> list[Moment]:
    """Ranges that touch are one moment, which is as sure as its surest part."""
    moments: list[Moment] = []
    for moment in sorted(ranges, key=lambda moment: moment.start_s):
        if moments and moment.start_s <= moments[-1].end_s + _TOUCHING_S:
            last = moments.pop()
            end_s = max(last.end_s, moment.end_s)
            moment = Moment(last.start_s, end_s, max(last.confidence, moment.confidence))
        moments.append(moment)
    return moments
