"""A list of questions becomes a file of results, which a later run completes."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from threading import Event
from typing import Any, Unpack

from smartsight.base.files import FilePath
from smartsight.base.runner import OnCount, Runner, run_here
from smartsight.confidence.profile import Profile
from smartsight.errors import InputError
from smartsight.jobs.engines import LazyEngine, Model, seed_for
from smartsight.jobs.job import Job, Version
from smartsight.jobs.journal import Journal
from smartsight.jobs.rows import BadRow, Questions, Row, read_rows
from smartsight.keywords import EngineKeywords
from smartsight.media import Video
from smartsight.options import DEFAULT_MODEL, NO_EFFECT_ON_ANSWERS

FORMAT = 1
Result = dict[str, Any]


def run_batch(
    questions: Questions,
    out: FilePath,
    model: Model = DEFAULT_MODEL,
    *,
    runner: Runner = run_here,
    on_progress: OnCount = lambda done, total: None,
    **options: Unpack[EngineKeywords],
) -> list[Result]:
    """Answer a list of questions. A later run asks only rows that are new, edited or failed.

    Args:
        questions: A CSV or JSON Lines file, or dicts, with `id`, `video` and `question`.
        out: The JSON Lines file in which results are saved as they come.
        model: A hub id, a folder, or an engine.
        runner: Where the work runs, such as a `RayRunner`.
        on_progress: Called with the number of rows that are done, and the total.
        **options: The engine's options.

    Returns:
        A result for each row, in the list's order. One that failed has an `error`.

    Example:
        >>> run_batch([{"id": 1, "video": "clip.mp4", "question": "Who?"}], "answers.jsonl")
    """
    lazy = LazyEngine(model, options)
    journal = Journal(out)
    rows = read_rows(questions)
    if not rows:
        raise InputError("The list has no questions.")
    job = Job(lazy, _ask, shares_passes=True)
    good_rows = [row for row, _ in rows if isinstance(row, Row)]
    video_digests = job.video_digests(good_rows)
    settings = _settings_digest(lazy)
    stamps = {
        str(row.id): {
            "format": FORMAT,
            "row": row_digest,
            "video": video_digests[row.video] if isinstance(row, Row) else "",
            "settings": settings,
        }
        for row, row_digest in rows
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
        waiting = [row for row in good_rows if str(row.id) not in results]
        for row, outcome in job.run(waiting, len(rows), runner, on_progress):
            save({"id": row.id} | ({"error": outcome} if isinstance(outcome, str) else outcome))
        ordered = [results.pop(key) for key in stamps]
        journal.replace([*ordered, *results.values()])
    return ordered


def _ask(lazy: LazyEngine, video: Video, row: Row, cancel: Event) -> Result:
    given = lazy.options
    options: dict[str, Any] = dict(given)
    options["seed"] = seed_for(row.id, given)
    options["choices"] = row.choices or given.choices
    # A rejection is a result, not an error.
    if given.on_low_confidence == "raise":
        options["on_low_confidence"] = "abstain"
    answer = lazy.engine.ask(video, row.question, cancel=cancel, **options)
    return {"text": answer.text, **answer.metadata(), "batch": {"weights": lazy.engine.fingerprint}}


def _finished(journal: Journal, stamps: dict[str, Any], settings: str) -> dict[str, Result]:
    """Return the saved answers that still hold, even those whose rows have left the list."""
    kept: dict[str, Result] = {}
    name = repr(str(journal.path))
    saved = list(journal.rows())
    if not saved and journal.path.exists():
        # A file with no whole row is overwritten only if it starts like a result that was cut off.
        with journal.path.open("rb") as file:
            opening = file.read(2**20).strip()
        if opening.endswith(b"}") or not b'{"id":'.startswith(opening[:6]):
            saved = [{}]  # the loop below refuses this
    for result in saved:
        if not isinstance(stamp := result.get("batch"), dict):
            raise InputError(f"{name} holds something other than batch results. Save elsewhere.")
        if (found := stamp.get("format")) != FORMAT:
            raise InputError(f"{name} has format {found}; this release reads {FORMAT}.")
        key = str(result["id"])
        kept.pop(key, None)  # of two results with one id, the later counts
        if "error" in result:
            continue
        if stamp["settings"] != settings:
            raise InputError(
                f"{name} holds answers from another model or other options. "
                "Use the same to resume it, or save elsewhere."
            )
        now = stamps.get(key, stamp)
        if Version(stamp["row"], stamp["video"]).still_holds(Version(now["row"], now["video"])):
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
    """Hash what can change an answer. Defaults are left out, so a new option changes nothing."""
    weights = {"dtype", "quantize", "revision"}
    loaded = lazy.load_options.model_dump(include=weights, exclude_none=True)
    asked = lazy.options.model_dump(exclude={*NO_EFFECT_ON_ANSWERS}, exclude_defaults=True)
    settings = {"model": lazy.name, **loaded, **asked}
    if path := lazy.options.calibration:  # hash its content, which a new fit changes
        settings["calibration"] = Profile.load(path).model_dump_json(exclude_defaults=True)
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]
