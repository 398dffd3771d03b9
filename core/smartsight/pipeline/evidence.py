"""Finding the evidence for a question: which frames and lines the model is to be shown."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from smartsight.media import Video
from smartsight.messages import within
from smartsight.pipeline import order, places, quoting, times
from smartsight.pipeline.call import Call
from smartsight.pipeline.plan import SHORT_S, Plan, Replies, View
from smartsight.pipeline.question import Question, understand
from smartsight.pipeline.search import Search, narrowed
from smartsight.pipeline.shown import fetch_media
from smartsight.timeline.timeline import Timeline
from smartsight.timeline.windows import count_scenes
from smartsight.trace import Grounds

# Frames this far apart are what the profiles were fitted on: eight, over about half a minute.
_SECONDS_PER_FRAME = 4
_FEW_SCENES = 3  # with fewer, SigLIP cannot tell the windows apart
_RIVAL = 1.5  # log-odds: a window this close to the best match is shown too
_MOST_VIEWS = 4
_VERDICTS = Replies("No.", "Yes.", is_verdict=True)


def with_evidence(call: Call) -> Call:
    """The call with its plan. The paper's method, and a short silent clip, get even frames."""
    timelines = timelines_of(call)
    is_plain_clip = all(is_short_and_silent(call, timeline) for timeline in timelines)
    even = _even(call, timelines)
    # Even frames need no download, so they are answered without the classifier if need be.
    is_even = is_plain_clip or not looks_for_evidence(call)
    if not timelines or (is_even and not call.can_classify):
        return replace(call, plan=even)
    question = understand(call)
    if looks_for_evidence(call):
        call = _with_found(call, question, timelines, is_plain_clip)
    else:
        call = replace(call, plan=_on_even_frames(call, question, even))
    return replace(call, plan=_for_judging(question, call.plan))


def _for_judging(question: Question, plan: Plan) -> Plan:
    """The plan with what its judge needs to know of the question."""
    sort = question.sort
    grounds = plan.grounds
    is_a_time = plan.replies is not None and not plan.replies.is_verdict
    # "The first thing" is whatever is there, once the range has been cut to the start.
    is_placed = question.place != "anywhere" and not (grounds.is_unplaced or grounds.order)
    if sort != "foreign" and (
        is_a_time or grounds.is_denial or (is_placed and sort in ("first", "last", "sequence"))
    ):
        sort = "presence"
    if grounds.by_words and question.is_whether and question.leans:
        sort = "follow-up"  # any line that says as much of anything would imply it
    is_about_the_picture = not (grounds.by_words or plan.passages or sort in ("absence", "foreign"))
    return replace(
        plan,
        sort=sort,
        may_be_yes_no=question.is_whether or question.wants_more,
        are_choices_things=question.are_choices_things,
        presumed=question.presumed if is_about_the_picture else (),
    )


def _with_found(
    call: Call, question: Question, timelines: Sequence[Timeline], is_plain_clip: bool
) -> Call:
    if chances := order.by_the_timeline(question, timelines):
        return replace(call, plan=_on(_even(call, timelines), order=chances))
    if question.form == "length" and question.is_plain and len(timelines) == 1:
        return replace(call, plan=times.of_length(question, _even(call, timelines)))
    has_place = places.names_a_place(question, timelines)
    span_s = None
    if has_place and len(timelines) == 1:
        span_s = places.named_span(question, timelines[0])
    if span_s:
        call = replace(call, messages=within(call.messages, *span_s))
        timelines = timelines_of(call)
    plan = _even(call, timelines)
    if not is_plain_clip:
        plan = quoting.with_lines(call, question, timelines, plan, is_narrowed=bool(span_s))
    if not plan.grounds.by_words:
        plan = _with_frames(call, question, timelines, plan)
    elif question.is_plain and question.is_whether:
        plan = replace(plan, replies=_VERDICTS)
    if has_place:
        plan = _on(plan, is_selected=True, is_unplaced=not span_s)
    # An answer from the lines may be trimmed, so none of it is sent before it is whole.
    return replace(call, plan=plan, streams=call.streams and not plan.grounds.by_words)


def _even(call: Call, timelines: Sequence[Timeline]) -> Plan:
    return Plan(
        extents=tuple(timeline.extent for timeline in timelines),
        grounds=Grounds(coverage=min((_seen_share(call, t) for t in timelines), default=1)),
    )


def timelines_of(call: Call) -> list[Timeline]:
    models, encoder = call.shared.auxiliary, call.profile.encoder
    return [
        Timeline(part, call.options, encoder, models, call.cache, call.control)
        for part in fetch_media(call)
        if isinstance(part, Video)
    ]


def looks_for_evidence(call: Call) -> bool:
    return call.options.evidence == "auto" and call.options.selection == "auto"


def is_short_and_silent(call: Call, timeline: Timeline) -> bool:
    # A video of a few slides has few frames, and yet has text to search.
    is_short = timeline.extent.length_s <= _longest_short_s(call) or timeline.video.is_sampled
    return is_short and not timeline.may_have_speech()


def _is_long(call: Call, timeline: Timeline) -> bool:
    return _seen_share(call, timeline) < 1 and not timeline.video.is_sampled


def _seen_share(call: Call, timeline: Timeline) -> float:
    """How much of a range its even frames show closely enough to deny that a thing is there."""
    count = _frame_count(call)
    share = _longest_short_s(call) / max(timeline.extent.length_s, 1e-9)
    if share >= 1 or (not timeline.video.is_sampled and timeline.video.count(count + 1) <= count):
        return 1
    return round(share, 4)


def _longest_short_s(call: Call) -> float:
    return max(_SECONDS_PER_FRAME * _frame_count(call), SHORT_S)


def _frame_count(call: Call) -> int:
    return call.shared.model.frame_count(call.options.num_frames)


def _on_even_frames(call: Call, question: Question, plan: Plan) -> Plan:
    """A yes/no question is judged as its claim is, and a denial by what it denies."""
    if not question.is_whether or call.options.selection == "tac" or question.sort == "foreign":
        return plan
    if question.is_plain:
        plan = replace(plan, replies=_VERDICTS)
    if not question.is_plain and call.task == "answer":
        return plan
    if question.sort == "absence" and (affirmed := question.affirmed(call)).is_denial:
        return _on(replace(plan, statement=affirmed.statement), is_denial=True)
    # "At the end" reads much like "to the end", but it names a place that the frames do show.
    is_placed = question.place in ("start", "end")
    plan = _on(plan, must_hold_throughout=question.form == "throughout" and not is_placed)
    # A profile that was fitted on questions and not on claims knows them only as questions.
    is_known = call.profile.formula("claim").examples or not call.profile.formula("yes_no").examples
    if question.is_restated and is_known and call.task != "claim":
        return replace(plan, statement=question.statement)
    return plan


def _with_frames(call: Call, question: Question, timelines: Sequence[Timeline], plan: Plan) -> Plan:
    wants_time = question.is_plain and question.form in ("when", "duration") and len(timelines) == 1
    if not any(_is_long(call, timeline) for timeline in timelines):
        if not wants_time or question.told >= 0.5 or timelines[0].video.is_sampled:
            return _on_even_frames(call, question, plan)
        span_s = narrowed(call, timelines[0].video, plan.extents[0][:2], question.statement)
        return times.of_events(question, [span_s], replace(plan, grounds=Grounds(windows=1)))
    if question.is_whether:
        question = question.affirmed(call)
    if question.is_whether and question.is_plain:
        plan = replace(plan, statement=question.statement, replies=_VERDICTS)
    if question.form in ("whole", "throughout", "length"):
        return _on(plan, must_hold_throughout=question.form == "throughout")
    if question.form == "detail":
        views = tuple(_matching(call, question, t) if _is_long(call, t) else () for t in timelines)
        shares = [_share(some, t) for some, t in zip(views, timelines, strict=True)]
        return _on(replace(plan, views=views), coverage=min(shares), is_selected=True)
    return _searched(call, question, timelines, plan, wants_time)


def _searched(
    call: Call, question: Question, timelines: Sequence[Timeline], plan: Plan, wants_time: bool
) -> Plan:
    """Each long video's likeliest window. The grounds are those of the likeliest of all."""
    searches = [
        Search(call, t, question.statement) if _is_long(call, t) else None for t in timelines
    ]
    for search in filter(None, searches):
        if wants_time:  # it may ask for the first or the last occurrence, so all are given
            search.look_at_all(call.options.max_windows)
        else:
            search.look_for_one()
    found = {search: search.likeliest() for search in searches if search}
    views = tuple(
        (View(*search.windows[found[search]][:2], _frame_count(call)),) if search else ()
        for search in searches
    )
    best, index = max(found.items(), key=lambda pair: pair[0].log_odds(pair[1]))
    plan = _on(
        replace(plan, views=views, statement=question.statement),
        **best.grounds(index).model_dump(exclude_unset=True, exclude={"coverage"}),
        coverage=min(each.grounds(at).coverage for each, at in found.items()),
        is_denial=question.is_denial,
    )
    return times.of_events(question, best.events(), plan) if wants_time else plan


def _matching(call: Call, question: Question, timeline: Timeline) -> tuple[View, ...]:
    """The windows that look most like what an open question, or each of its choices, speaks of."""
    windows = timeline.windows()
    if count_scenes(windows) < _FEW_SCENES and not question.choices:
        search = Search(call, timeline, question.text)
        search.look_for_one()
        chosen = [search.likeliest()]
    else:
        queries = {question.text, f"{question.earlier} {question.text}".strip()}
        matches = np.max([timeline.matches(windows, query) for query in queries], axis=0)
        first, *others = np.argsort(-matches, kind="stable")[:2].tolist()
        chosen = [first, *(at for at in others if matches[first] - matches[at] < _RIVAL)]
        by_choice = [timeline.matches(windows, choice) for choice in question.choices]
        by_choice.sort(key=lambda matches_of_one: -matches_of_one.max())
        chosen[1:1] = [int(matches_of_one.argmax()) for matches_of_one in by_choice]
    count = _frame_count(call)
    per_step = call.shared.model.family.frames_per_step(call.shared.model.network.config)
    steps = max(count // per_step, 1)
    chosen = list(dict.fromkeys(chosen))[: min(_MOST_VIEWS, steps)]
    shares = np.array_split(range(steps), len(chosen))
    return tuple(
        View(*windows[at][:2], per_step * len(share))
        for at, share in zip(chosen, shares, strict=True)
    )


def _share(views: Sequence[View], timeline: Timeline) -> float:
    seen_s = sum(view.end_s - view.start_s for view in views) or timeline.extent.length_s
    return round(min(seen_s / timeline.extent.length_s, 1), 4)


def _on(plan: Plan, **grounds: object) -> Plan:
    return replace(plan, grounds=plan.grounds.model_copy(update=grounds))
