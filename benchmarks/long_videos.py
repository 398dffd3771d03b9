"""Questions about long videos and talks; docs/long-videos.md has the results.

DATA holds `msrvtt-dev` and `falls`, as docs/confidence.md describes them. The videos are built in
WORK, where each result is saved as it comes, so that a run can be stopped and resumed.
"""

import argparse
import json
import re
import statistics
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import long_sets
from harness import describe_machine, in_own_process, report, timed
from smartsight import Library, Options, SmartSight, Video
from smartsight.base.control import Control
from smartsight.jobs.evaluation.metrics import auroc
from smartsight.models.auxiliary import AuxiliaryModels
from smartsight.timeline.transcript import transcript

QUESTIONS = 24  # of the 80 claims are also asked as yes or no
FALL = "A person falls."
YES_NO = "Does the video show {}?", "Is there a scene in which {}?"


def resumed(path, cases, measure):
    results = long_sets.read_rows(path) if path.exists() else []
    for case in cases[len(results) :]:
        seconds, result = timed(measure, *case)
        results.append(result | {"seconds": seconds})
        with path.open("a") as file:
            print(json.dumps(results[-1]), file=file)
    return results


def mean(results, key, **where):
    return statistics.fmean(r[key] for r in results if where.items() <= r.items())


def ranking(results):
    return auroc(*np.array([(r["chance"], r["truth"]) for r in results]).T)


def scenes(data, work, engine):
    """Each caption of a scene that is in the video, in turn with one of a scene that is not."""
    path = work / "scenes.mp4"
    inside, outside = long_sets.scenes(data / "msrvtt-dev", path, seed=0)
    cases = [
        (row["search_query"], place if row in inside else None)
        for place, pair in enumerate(zip(inside, outside, strict=True))
        for row in pair
    ]

    def claim(text, place):
        verdict = engine.verify(path, text)
        first = verdict.answer.evidence[0]
        found = (first.start_s + first.end_s) / 2 // long_sets.SCENE_S
        return {
            "text": text,
            "truth": place is not None,
            "chance": verdict,
            "placed": found == place,
        }

    def question(text, place):
        answer = engine.ask(path, YES_NO[len(text) % 2].format(text))
        return {"text": answer.text, "right": answer.text.startswith("Yes") == (place is not None)}

    claims = resumed(work / "claims.jsonl", cases, claim)
    low = np.mean([r["chance"] < 0.2 for r in claims if r["truth"]])
    report("claims", len(claims), "AUROC", ranking(claims), "true ones under 0.2", low)
    report("first evidence in the right scene", mean(claims, "placed", truth=True))
    for truth in (True, False):
        times = [r["seconds"] for r in claims[1:] if r["truth"] == truth]
        report("median seconds for a claim that is", truth, statistics.median(times))
    questions = resumed(work / "questions.jsonl", cases[:QUESTIONS], question)
    report("yes or no", len(questions), "right", mean(questions, "right"))


def rooms(data, work, engine):
    falls = [r["id"] for r in long_sets.read_rows(data / "falls/labels.jsonl") if r["answer"]]
    cases = list(enumerate(falls))

    def one(seed, fall):
        path = work / f"room{seed}.mp4"
        start_s, end_s = long_sets.room(data / "falls", path, fall, seed)
        moments = engine.find(path, FALL)
        hits = [m for m in moments if m.start_s < end_s and m.end_s > start_s]
        answer = engine.ask(path, "Does the person fall?")
        return {
            "fall": fall,
            "found": any(m.end_s - m.start_s <= 30 for m in hits),
            "false_alarms": len(moments) - len(hits),
            "chance": moments.chance,
            "says_no_at": answer.confidence if answer.text == "No." else 0,
        }

    results = resumed(work / "rooms.jsonl", cases, one)
    report("falls found", mean(results, "found"))
    report("false alarms in 20 minutes", 4 * mean(results, "false_alarms"))
    report("the surest wrong no", max(r["says_no_at"] for r in results))


def talks(_, work, engine, part="test"):
    scripts = [script for script in long_sets.talks(work) if script["part"] == part]

    def fact(path, row):
        answer = engine.ask(path, row["question"])
        unheard = engine.ask(path, row["question"], speech=False)
        return _graded(row, answer) | {"unheard": unheard.confidence}

    def claim(path, text, kind):
        return {
            "text": text,
            "kind": kind,
            "truth": kind == "true",
            "chance": engine.verify(path, text),
        }

    rows = [(script["path"], row) for script in scripts for row in script["spoken"]]
    facts = resumed(work / f"facts-{part}.jsonl", rows, fact)
    report(
        "spoken facts",
        len(facts),
        "right",
        mean(facts, "right"),
        "and at 0.7",
        mean(facts, "passes"),
    )
    report("the surest with speech off", max(r["unheard"] for r in facts))
    kinds = "true", "opposite", "invented"
    cases = [(path, row[kind], kind) for path, row in rows for kind in kinds]
    claims = resumed(work / f"spoken-claims-{part}.jsonl", cases, claim)
    report("claims", len(claims), "AUROC", ranking(claims))
    for kind in kinds:
        report(kind, "at 0.7", np.mean([r["chance"] >= 0.7 for r in claims if r["kind"] == kind]))


def library(_, work, engine, part="test"):
    """The test part is asked about with the other talks in the library too."""
    scripts = [script for script in long_sets.talks(work) if part in ("test", script["part"])]
    store = Library(work / f"store-{part}")
    report(store.add([script["path"] for script in scripts]))
    kinds = "spoken", "shown", "paraphrased", "absent"
    cases = [(kind, row) for s in scripts if s["part"] == part for kind in kinds for row in s[kind]]

    def one(kind, row):
        row = {"question": row, "answer": "$^"} if kind == "absent" else row
        answer = store.ask(row["question"], engine).answer
        return _graded(row, answer) | {"kind": kind, "abstains": answer.accepted is False}

    results = resumed(work / f"library-{part}.jsonl", cases, one)
    for kind in kinds:
        shares = (mean(results, key, kind=kind) for key in ("right", "abstains"))
        report(kind, "right, abstains", *shares)
    report("right", statistics.fmean(r["right"] for r in results if r["kind"] != "absent"))


def speed(data, work, engine):
    """Each question is new to the engine's cache, and the models are loaded beforehand."""
    warm_up, *scripts = (script["path"] for script in long_sets.talks(work))
    long_sets.scenes(data / "msrvtt-dev", path := work / "scenes.mp4", seed=0)
    engine.ask(warm_up, "Why was the launch delayed?")
    engine.ask(data / "falls/s1_adl_10.mp4", "Describe the video.", max_new_tokens=24)
    questions = "What is the man cooking?", "What color is the car?", "Who is on the stage?"
    short_s, _ = timed(engine.ask, data / "falls/s2_fall_13.mp4", questions[0], max_new_tokens=24)
    with TemporaryDirectory() as folder:
        index_s, _ = timed(Library(folder).add, path)
    asked_s = [timed(engine.ask, path, text, max_new_tokens=24)[0] for text in questions]
    report("short answer", short_s, "indexing", index_s, "first and next questions", *asked_s)
    long_sets.room(data / "falls", room := work / "room0.mp4", "s1_fall_13", 0)
    report("find, times real time", 300 / timed(engine.find, room, FALL)[0])
    models, videos = AuxiliaryModels(None, False), [Video(script) for script in scripts[-3:]]
    seconds = [timed(transcript, v, None, Options(), models, Control())[0] for v in videos]
    report("speech, times real time", sum(v.extent().length_s for v in videos) / sum(seconds))


def memory(data, work, _):
    for count in (1, 10):
        long_sets.hours(data / "falls", path := work / f"hours{count}.mp4", count)
        report(
            "hours",
            count,
            "peak GB, and after the answers",
            *reversed(in_own_process(_ask_twice, path)),
        )


def _ask_twice(path):
    """Loading the model has a peak of its own, so what is held at the end is given too."""
    engine = SmartSight(seed=0)
    for question in ("What is the man wearing?", "What is said about parcel 500?"):
        engine.ask(path, question, max_new_tokens=24, max_windows=10)
    return psutil.Process().memory_info().rss / 1e9


def _graded(row, answer):
    right = bool(re.search(rf"\b(?:{row['answer']})", answer.text, re.IGNORECASE))
    scores = {"right": right, "passes": right and answer.confidence >= 0.7}
    return {"question": row["question"], "text": answer.text, "chance": answer.confidence} | scores


if __name__ == "__main__":
    sets = {run.__name__: run for run in (scenes, rooms, talks, library, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("sets", nargs="+", choices=sets)
    arguments = parser.parse_args()
    describe_machine()
    with SmartSight(seed=0) as model:
        for name in arguments.sets:
            sets[name](arguments.data, arguments.work, model)
