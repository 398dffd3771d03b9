"""Asking a labelled set, one saved record at a time."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import cache, partial
from itertools import chain
from pathlib import Path

from smartsight.batch.engines import LazyEngine
from smartsight.batch.runner import OnCount, Runner, run_here
from smartsight.engine import SmartSight
from smartsight.errors import InputError, OutOfMemoryError, TimedOutError, VideoError
from smartsight.evaluation.asking import Plan, ask
from smartsight.evaluation.items import Item
from smartsight.evaluation.records import Header, Record, read_records
from smartsight.files import FilePath
from smartsight.journal import Journal
from smartsight.options import NO_EFFECT_ON_ANSWERS
from smartsight.video.sources import ends_digest

_USUAL = Plan()


def evaluate(
    engine: SmartSight | LazyEngine,
    items: Sequence[Item],
    path: FilePath,
    plan: Plan = _USUAL,
    on_progress: OnCount = lambda done, total: None,
    runner: Runner = run_here,
) -> tuple[Header, list[Record], dict[str, str]]:
    """The items' records, and by id the errors of those that could not be asked.

    Records are saved at `path` as they come. A later run asks only what is missing or changed.
    """
    lazy = engine if isinstance(engine, LazyEngine) else LazyEngine(engine)
    [header] = runner(partial(_headers, lazy), [plan])  # only a worker has the model
    journal, errors = Journal(path), {}
    with journal.writing():
        records, by_video = _resume(journal, header), defaultdict(list)
        digest_of = cache(partial(ends_digest, access=lazy.options))
        for item in items:
            if not _still_holds(records.get(item.id), item, digest_of(item.video)):
                by_video[item.video].append(item)  # so that each video is encoded once
        on_progress(done := len(items) - sum(map(len, by_video.values())), len(items))
        jobs = list(by_video.values())
        for item_id, outcome in runner(partial(_ask_all, lazy, plan), jobs) if jobs else ():
            if isinstance(outcome, str):
                errors[item_id] = outcome
            else:
                records[item_id] = outcome
                journal.append(outcome)
            on_progress(done := done + 1, len(items))
    return header, [records[item.id] for item in items if item.id not in errors], errors


def _still_holds(record: Record | None, item: Item, video_digest: str) -> bool:
    if record is None or record.digest != item.digest():
        return False
    return not (record.video_digest and video_digest) or record.video_digest == video_digest


def _headers(lazy: LazyEngine, plans: Sequence[Plan]) -> Iterator[Header]:
    return (_header(lazy.engine, plan) for plan in plans)


def _ask_all(
    lazy: LazyEngine, plan: Plan, jobs: Sequence[Sequence[Item]]
) -> Iterator[tuple[str, Record | str]]:
    for item in chain.from_iterable(jobs):
        try:
            yield item.id, ask(lazy.engine, item, plan)
        except (VideoError, InputError, TimedOutError, OutOfMemoryError) as error:
            yield item.id, str(error)


def _header(engine: SmartSight, plan: Plan) -> Header:
    profile = engine.profile
    return Header(
        model=engine.model_name,
        weights=engine.fingerprint,
        settings=engine.settings,
        encoder=profile.encoder,
        rule=profile.rule,
        compared_tokens=profile.compared_tokens,
        run={
            **asdict(plan),
            **engine.options.model_dump(
                mode="json", exclude={"calibration"}, exclude_defaults=True
            ),
            "profile": hashlib.sha256(profile.model_dump_json().encode()).hexdigest()[:16],
        },
    )


def _resume(journal: Journal, header: Header) -> dict[str, Record]:
    if next(journal.rows(), None) is None:
        journal.append(header)
    saved, records = read_records(journal.path)
    before, now = (h.model_dump(exclude={"model", "run"}) | h.run for h in (saved, header))
    names = {*before, *now} - NO_EFFECT_ON_ANSWERS
    if changed := sorted(name for name in names if before.get(name) != now.get(name)):
        raise InputError(
            f"{Path(journal.path)} holds a run that differs in {', '.join(changed)}. "
            "Use the same settings to resume it, or save elsewhere."
        )
    return {record.id: record for record in records}
