"""A list of questions becomes a file of results, which a later run completes."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any

from smartsight.batch.engines import LazyEngine, Model
from smartsight.batch.rows import BadRow, Questions, Row, read_rows
from smartsight.batch.runner import OnCount, Runner, run_here
from smartsight.batch.worker import Answerer, Job, Result
from smartsight.confidence.profile import Profile
from smartsight.errors import InputError
from smartsight.files import FilePath
from smartsight.journal import Journal
from smartsight.options import DEFAULT_MODEL, NO_EFFECT_ON_ANSWERS
from smartsight.video.sources import ends_digest

FORMAT = 1
_JOB_ROWS = 32  # more questions on one video are shared among workers


def run_batch(
    questions: Questions,
    out: FilePath,
    model: Model = DEFAULT_MODEL,
    *,
    runner: Runner = run_here,
    on_progress: OnCount = lambda done, total: None,
    **options: Any,
) -> list[Result]:
    """A result for each row, in the list's order. `model` can be an engine.

    Results are saved as they come. A later run asks only rows that are new, edited or failed.
    """
    lazy, journal, rows = LazyEngine(model, options), Journal(out), read_rows(questions)
    if not rows:
        raise InputError("The list has no questions.")
    settings = _settings_digest(lazy)
    digest_of = cache(partial(ends_digest, access=lazy.options))
    stamps = {
        str(row.id): {
            "format": FORMAT,
            "row": own,
            "video": digest_of(row.video) if isinstance(row, Row) else "",
            "settings": settings,
        }
        for row, own in rows
    }
    with journal.writing():
        results = _finished(journal, stamps, settings)
        _check_weights(journal, results.values(), lazy, runner)

        def save(result: Result) -> None:
            key = str(result["id"])
            if key not in results:
                results[key] = result | {"batch": stamps[key] | result.get("batch", {})}
                journal.append(results[key])

        for row, _ in rows:
            if isinstance(row, BadRow):
                save(row.model_dump())
        waiting = [row for row, _ in rows if isinstance(row, Row) and str(row.id) not in results]
        on_progress(done := len(rows) - len(waiting), len(rows))
        for result in runner(Answerer(lazy), _jobs(waiting)) if waiting else ():
            save(result)
            on_progress(done := done + 1, len(rows))
        ordered = [results.pop(key) for key in stamps]
        journal.replace([*ordered, *results.values()])
    return ordered


def _jobs(rows: Iterable[Row]) -> list[Job]:
    videos: dict[str, dict[object, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        videos[row.video][row.start_s, row.end_s].append(row)
    return [
        group[at : at + _JOB_ROWS]
        for ranges in videos.values()
        for group in ranges.values()
        for at in range(0, len(group), _JOB_ROWS)
    ]


def _finished(journal: Journal, stamps: dict[str, Any], settings: str) -> dict[str, Result]:
    """The saved answers that still hold, those of rows that have left the list included."""
    kept: dict[str, Result] = {}
    name, saved = repr(str(journal.path)), list(journal.rows())
    if not saved and journal.path.exists():
        # Only a first result that was cut off may be dropped.
        with journal.path.open("rb") as file:
            opening = file.read(2**20).strip()
        if opening.endswith(b"}") or not b'{"id":'.startswith(opening[:6]):
            saved = [{}]
    for result in saved:
        if not isinstance(stamp := result.get("batch"), dict):
            raise InputError(f"{name} holds something other than batch results. Save elsewhere.")
        if stamp.get("format") != FORMAT:
            raise InputError(
                f"{name} has format {stamp.get('format')}; this release reads {FORMAT}."
            )
        kept.pop(key := str(result["id"]), None)  # of two results with one id, the later counts
        if "error" in result:
            continue
        if stamp["settings"] != settings:
            raise InputError(
                f"{name} holds answers from another model or other options. "
                "Use the same to resume it, or save elsewhere."
            )
        now = stamps.get(key, stamp)
        if now["row"] == stamp["row"] and now["video"] in (stamp["video"], ""):
            kept[key] = result
    return kept


def _check_weights(
    journal: Journal, results: Iterable[Result], lazy: LazyEngine, runner: Runner
) -> None:
    """A folder or a hub id can come to hold other weights. Only a worker can tell."""
    saved = {result["batch"]["weights"] for result in results if "weights" in result["batch"]}
    if saved and saved != set(runner(_fingerprints, [lazy])):
        raise InputError(
            f"{str(journal.path)!r} holds answers from other weights than {lazy.name!r} has now. "
            "Use the same to resume it, or save elsewhere."
        )


def _fingerprints(engines: Sequence[LazyEngine]) -> Iterator[str]:
    return (lazy.engine.fingerprint for lazy in engines)


def _settings_digest(lazy: LazyEngine) -> str:
    """Of what can change an answer. Defaults are left out, so that a new option changes nothing."""
    settings = {
        "model": lazy.name,
        **lazy.load_options.model_dump(
            include={"dtype", "quantize", "revision"}, exclude_none=True
        ),
        **lazy.options.model_dump(exclude={*NO_EFFECT_ON_ANSWERS}, exclude_defaults=True),
    }
    if path := lazy.options.calibration:  # by its content, which fitting again changes
        settings["calibration"] = Profile.load(path).model_dump_json(exclude_defaults=True)
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
