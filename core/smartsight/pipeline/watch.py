"""`find` on a moving window: one alert for each event in a stream."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from scipy.special import expit

from smartsight.confidence.gate import is_likely
from smartsight.confidence.grounds import log_odds_of_window
from smartsight.confidence.scope import why_a_guess
from smartsight.errors import InputError, TimedOutError
from smartsight.live.feed import Feed, feed_for
from smartsight.live.streams import LiveSource
from smartsight.live.windows import STRIDE_S, Window, windows_of
from smartsight.moments import Alert, Gap
from smartsight.pipeline.call import Call
from smartsight.pipeline.memory import retry_if_out_of_memory
from smartsight.pipeline.question import Question, understand
from smartsight.pipeline.sight import (
    GLANCE,
    LOOK,
    Sight,
    can_be_seen,
    doubt_about_claims,
    margins_in,
)
from smartsight.pipeline.verify import sentences_of_claim
from smartsight.trace import Grounds

OnGap = Callable[[Gap], object]

# A day with two hours of movement. Its best window is high by chance more often than any one is.
IN_A_DAY = Grounds(windows=2 * 3600 // STRIDE_S)
QUICK_LOOK = LOOK._replace(frames=2)  # a window here is a third as long as one of `find`
_WORTH_A_LOOK = 0.4  # the log-odds of a glance, taken alone
_PLAIN = 0.4  # log-odds above which a quick look needs no closer one
_BRIEF_GAP_S = 10  # a longer gap ends every event
_MOST_CLAIMS = 32
_ABOUT_WORDS = 0.5


@dataclass
class Watched:
    """A claim, and whether it held in the latest window."""

    claim: str
    question: Question
    is_under_way: bool = False


def watched_claims(call: Call, claims: str | Sequence[str]) -> list[Watched]:
    """Refuse a claim that could never give an alert, as its silence would mean nothing."""
    texts = [claims] if isinstance(claims, str) else list(claims)
    if not 0 < len(texts) <= _MOST_CLAIMS or not all(isinstance(text, str) for text in texts):
        raise InputError(f"Give from 1 to {_MOST_CLAIMS} claims, each a string.")
    if call.options.min_tac is not None:
        raise InputError("Bad option min_tac: an alert has no TAC. Use min_confidence.")
    most = doubt_about_claims(call).temper(1)
    if (call.options.min_confidence or 0) >= most:
        raise InputError(f"Bad option min_confidence: this model's alerts stay under {most:.2f}.")
    return [_watched(call, claim) for claim in dict.fromkeys(texts)]


def _watched(call: Call, claim: str) -> Watched:
    side = call.about(None, claim, "claim")
    if len(sentences_of_claim(side)) > 1:
        raise InputError(f"Cannot watch for {claim!r}: give each sentence as a claim of its own.")
    question = understand(side).affirmed(side)
    if not can_be_seen(side, question):
        raise InputError(
            f"Cannot watch for {claim!r}: {why_a_guess(question.sort)}, which the model can only "
            "guess at. Say plainly what would be seen."
        )
    if question.told >= _ABOUT_WORDS:
        raise InputError(
            f"Cannot watch for {claim!r}: only the picture is watched, not sound or words."
        )
    return Watched(claim, question)


def watch(
    call: Call, source: LiveSource, claims: Sequence[Watched], on_gap: OnGap | None
) -> Generator[tuple[Alert, Window]]:
    on_gap = on_gap or _log
    # The time limit is each window's. That of the whole would end every watch.
    feed = feed_for(source, call.options, replace(call.control, timeout_s=None))
    with closing(windows_of(feed)) as windows:
        for item in windows:
            if isinstance(item, Gap):
                for watched in claims:
                    watched.is_under_way &= not _ends_events(item)
                on_gap(item)
                continue
            try:
                yield from _alerts(for_one_window(call), feed, item, claims)
            except TimedOutError as error:
                clock, cause = feed.clock(item.start_s), str(error).rstrip(".")
                on_gap(gap := Gap("behind", item.start_s, None, clock, cause))
                on_gap(replace(gap, end_s=item.end_s))


def for_one_window(call: Call) -> Call:
    """It queues for the model as a new call does."""
    return replace(call, control=replace(call.control, started_s=time.monotonic()))


def _alerts(
    call: Call, feed: Feed, window: Window, claims: Sequence[Watched]
) -> Iterator[tuple[Alert, Window]]:
    call.control.checkpoint("watching", int(window.end_s), 0)
    doubt = doubt_about_claims(call)
    # A light may yet be seen in the dark, but nothing can be seen to be absent.
    claims = [each for each in claims if not (window.is_covered and each.question.is_denial)]
    glances = _leads(call, window, claims, GLANCE)
    promising = []
    for watched, lead in zip(claims, glances, strict=True):
        watched.is_under_way &= _alone(call, lead) > 0
        if watched.is_under_way and _in_a_day(call, lead) > 0:
            continue  # it plainly goes on, and a look would only hold up the next window
        if watched.is_under_way or _alone(call, lead) > _WORTH_A_LOOK:
            promising.append(watched)
    for watched, lead in zip(promising, _leads(call, window, promising, QUICK_LOOK), strict=True):
        if watched.is_under_way:
            # It takes less to go on than to begin, or one event would flicker into several.
            watched.is_under_way = _alone(call, lead) > 0
            continue
        if _alone(call, lead) > 0 and _in_a_day(call, lead) < _PLAIN:
            [lead] = _leads(call, window, [watched], LOOK)
        chance = doubt.temper(float(expit(_in_a_day(call, lead))))
        if is_likely(chance) and chance >= (call.options.min_confidence or 0):
            watched.is_under_way = True
            clock = feed.clock(window.start_s)
            yield Alert(window.start_s, window.end_s, chance, watched.claim, clock), window


def _alone(call: Call, lead: float) -> float:
    """The log-odds of a window, with nothing taken off for the others."""
    return log_odds_of_window(lead, Grounds(), call.profile)


def _in_a_day(call: Call, lead: float) -> float:
    """The log-odds of a window, as one of a day's."""
    return log_odds_of_window(lead, IN_A_DAY, call.profile)


def _leads(call: Call, window: Window, claims: Sequence[Watched], sight: Sight) -> list[float]:
    """The model's margin for each claim. That of a denial is the opposite of what it denies."""
    if not claims:
        return []
    statements = [watched.question.statement for watched in claims]
    span_s = 0, window.end_s - window.start_s

    def steps(call: Call) -> Generator[list[float]]:
        yield margins_in(call, window.video, span_s, statements, sight)

    [margins] = retry_if_out_of_memory(steps, call)
    signs = (-1 if watched.question.is_denial else 1 for watched in claims)
    return [sign * margin for sign, margin in zip(signs, margins, strict=True)]


def _ends_events(gap: Gap) -> bool:
    """A picture that is at rest may be taken for frozen, and its event is not over for that."""
    return gap.reason != "frozen" and (gap.end_s or 0) - gap.start_s > _BRIEF_GAP_S


def _log(gap: Gap) -> None:
    logging.getLogger("smartsight").warning("%s", gap)
