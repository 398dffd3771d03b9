"""Asking a labelled set, one saved record at a time."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial

from smartsight.base.files import FilePath
from smartsight.base.runner import OnCount, Runner, run_here
from smartsight.engine import SmartSight
from smartsight.errors import InputError
from smartsight.jobs.engines import LazyEngine
from smartsight.jobs.evaluation.asking import Plan, ask
from smartsight.jobs.evaluation.items import Item
from smartsight.jobs.evaluation.records import Header, Record, read_records
from smartsight.jobs.job import Job, Version
from smartsight.jobs.journal import Journal
from smartsight.options import NO_EFFECT_ON_ANSWERS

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
    job = Job(lazy, partial(ask, plan=plan))
    video_digests = job.video_digests(items)
    journal = Journal(path)
    errors = {}
    with journal.writing():
        records = _resume(journal, header)
        saved = {id_: Version(r.digest, r.video_digest) for id_, r in records.items()}
        waiting = []
        for item in items:
            now = Version(item.digest(), video_digests[item.video])
            if item.id not in saved or not saved[item.id].still_holds(now):
                waiting.append(item)
        for item, outcome in job.run(waiting, len(items), runner, on_progress):
            if isinstance(outcome, str):
                errors[item.id] = outcome
            else:
                outcome.video_digest = video_digests[item.video]
                records[item.id] = outcome
                journal.append(outcome)
    return header, [records[item.id] for item in items if item.id not in errors], errors


def _headers(lazy: LazyEngine, plans: Sequence[Plan]) -> Iterator[Header]:
    engine = lazy.engine
    profile = engine.profile
    paths = {"calibration", "timeline_cache"}
    options = engine.options.model_dump(mode="json", exclude=paths, exclude_defaults=True)
    profile_digest = hashlib.sha256(profile.model_dump_json().encode()).hexdigest()[:16]
    for plan in plans:
        yield Header(
            model=engine.model_name,
            weights=engine.fingerprint,
            settings=engine.settings,
            encoder=profile.encoder,
            rule=profile.rule,
            compared_tokens=profile.compared_tokens,
            run={**asdict(plan), **options, "profile": profile_digest},
        )


def _resume(journal: Journal, header: Header) -> dict[str, Record]:
    if next(journal.rows(), None) is None:
        journal.append(header)
    saved, records = read_records(journal.path)
    before, now = (h.model_dump(exclude={"model", "run"}) | h.run for h in (saved, header))
    names = {*before, *now} - NO_EFFECT_ON_ANSWERS
    if changed := sorted(name for name in names if before.get(name) != now.get(name)):
        raise InputError(
            f"{journal.path} holds a run that differs in {', '.join(changed)}. "
            "Use the same settings to resume it, or save elsewhere."
        )
    return {record.id: record for record in records}
