"""The confidence on questions that are not captions; docs/confidence.md has the results.

DATA holds `msrvtt-more`, with Video-Bench's `choices.jsonl` and VITATECS's `near_misses.jsonl`.
The wordings and the lists of things are model-written, and are not the classifier's examples. A
thing counts as present if three captions name it, and as absent if none does.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import long_sets
from harness import report
from long_videos import resumed
from smartsight import SmartSight, Video
from smartsight.language import words

THINGS = """man woman girl boy child baby car dog cat horse ball guitar phone computer table food
bowl stage water road field crowd toy microphone pan cartoon kitchen screen""".split()
RARE_THINGS = """umbrella helmet bicycle dog guitar backpack scarf laptop kite boat ladder cake
horse candle suitcase skateboard""".split()
ABSENT = (
    "Which of these does the footage lack?",
    "The editor cut one of these. Which is gone?",
    "Pick whichever you cannot find anywhere.",
    "Which is conspicuous by its absence?",
    "Tell me the one that never turns up.",
    "Which of the two did not make it into the video?",
)
PREMISES = (
    "What colour is the {}?",
    "Where exactly is the {}?",
    "What does the {} look like?",
    "Describe the {}.",
)
ORDER = (
    ("Which of these scenes is on screen earlier?", 0),
    ("Which do we get to see only afterwards?", 1),
    ("Of the two, which plays first?", 0),
    ("Which of them is kept for later?", 1),
)
CLIPS_FOR_TUNING = 28
DIRECTIONS = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1)}


def result(sort, answer, right):
    """For a claim, the verdict is its likelier side."""
    chance = answer.confidence
    if answer.kind == "claim" and not answer.trace.missing:
        right, chance = right == (chance > 0.5), max(chance, 1 - chance)
    return {
        "sort": sort,
        "text": answer.text,
        "right": right,
        "chance": chance,
        "trace": answer.trace.model_dump(mode="json", exclude_defaults=True),
    }


def about_a_clip(engine, folder, clip, questions, claims):
    video, rng = folder / clip["video"], random.Random(clip["id"])
    for row in questions:
        answer = engine.ask(video, row["question"], choices=row["choices"])
        letters = [candidate.logprobs for candidate in answer.candidates]
        own = {"own": letters.index(max(letters)) == row["answer"], "truth": row["answer"]}
        yield result("real choices", answer, answer.winner == row["answer"]) | own
    for row in claims[:2]:
        yield result("near misses", engine.verify(video, row["claim"]).answer, row["answer"])
    named = [words.stems(caption) for caption in clip["captions"]]
    counts = {
        thing: sum(words.stem(thing) in stems for stems in named) for thing in THINGS + RARE_THINGS
    }
    present = rng.choice([thing for thing in THINGS if counts[thing] >= 3] or [None])
    absent = rng.choice([thing for thing in RARE_THINGS if not counts[thing]])
    if present:
        yield from about_things(engine, video, present, absent, rng)
    brief = {"max_new_tokens": 1, "num_candidates": 1}  # enough to see whether it is denied
    for row in questions:
        answer = engine.ask(video, row["question"], **brief)
        yield {"sort": "fair questions", "denied": bool(answer.trace.missing)}
    answer = engine.ask(video, rng.choice(PREMISES).format(absent), **brief)
    yield {"sort": "false premises", "denied": bool(answer.trace.missing)}


def about_things(engine, video, present, absent, rng):
    choices = rng.sample([present, absent], 2)
    answer = engine.ask(video, rng.choice(ABSENT), choices=choices)
    yield result("absence", answer, answer.text == absent)
    thing = rng.choice(choices)
    answer = engine.ask(video, f"Is there a {thing}?")
    claim = engine.verify(video, f"There is a {thing}.")
    yes = answer.confidence if answer.text == "Yes." else 1 - answer.confidence
    gap = {"gap": abs(yes - claim), "claim": claim, "truth": thing == present}
    yield result("yes or no", answer, (answer.text == "Yes.") == (thing == present)) | gap
    if rng.random() < 0.5:
        denial = engine.verify(video, f"No {thing} can be seen.").answer
        yield result("denials", denial, thing == absent)
        return
    flags = {f"has_{choice}": {"type": "boolean"} for choice in choices}
    schema = {"type": "object", "properties": flags, "required": list(flags)}
    schema["additionalProperties"] = False
    answer = engine.ask(video, "Tag it.", response_schema=schema, num_candidates=1)
    for key, value in json.loads(answer.text).items():
        right = value == (key == f"has_{present}")
        yield {"sort": "booleans", "right": right, "chance": answer.fields[key]}


def labels_by_video(folder, name):
    rows = defaultdict(list)
    for row in long_sets.read_rows(folder / f"{name}.jsonl"):
        rows[row["video"]].append(row)
    return rows


def chosen_clips(folder):
    """Of the 80 with the most questions with choices, those that no constant was chosen on."""
    questions = labels_by_video(folder, "choices")
    rows = long_sets.read_rows(folder / "clips.jsonl")
    rows = sorted(rows, key=lambda clip: -len(questions[clip["video"]]))[:80]
    random.Random(0).shuffle(rows)
    return rows[CLIPS_FOR_TUNING:]


def clips(folder, work, engine, count):
    by_video = {name: labels_by_video(folder, name) for name in ("choices", "near_misses")}
    rows = chosen_clips(folder)[:count]

    def one(clip):
        labels = (rows[clip["video"]] for rows in by_video.values())
        return {"results": list(about_a_clip(engine, folder, clip, *labels))}

    return resumed(work / "clips.jsonl", [(clip,) for clip in rows], one)


def splices(folder, work, engine, count):
    """Two clips in a row. The order comes from the timeline, so one frame does for the model."""
    rows, size = long_sets.read_rows(folder / "clips.jsonl"), (298, 224)

    def one(number):
        pair = rows[2 * number : 2 * number + 2]
        frames = [f for c in pair for f in long_sets.frames_of(folder / c["video"], size)[:24]]
        long_sets.write(path := work / "splice.mp4", frames, size, 3)
        question, truth = ORDER[number % len(ORDER)]
        choices = [clip["search_query"] for clip in pair]
        answer = engine.ask(path, question, choices=sorted(choices), num_frames=1)
        return {"results": [result("order", answer, answer.text == choices[truth])]}

    return resumed(work / "splices.jsonl", [(number,) for number in range(count)], one)


def drawn(_, work, engine, count):
    def one(number):
        way, balls = list(DIRECTIONS)[number % 4], 2 + number % 5
        video = Video(moving_balls(balls, DIRECTIONS[way], number), fps=2)
        counted = engine.ask(video, "How many balls do you count?", choices=list("23456"))
        moved = engine.ask(video, "Which way are they travelling?", choices=list(DIRECTIONS))
        return {
            "results": [
                result("counts", counted, counted.text == str(balls)),
                result("directions", moved, moved.text == way),
            ]
        }

    return resumed(work / "drawn.jsonl", [(number,) for number in range(count)], one)


def moving_balls(count, direction, seed):
    cells = np.random.default_rng(seed).permutation(9)[:count]
    starts = 110 + 50 * np.stack([cells // 3, cells % 3], 1)
    frames = []
    for step in range(-4, 4):
        picture = Image.new("RGB", (320, 320), "white")
        for centre in starts + 20 * step * np.array(direction):
            ImageDraw.Draw(picture).circle(centre.tolist(), 18, "red")
        frames.append(np.asarray(picture))
    return np.stack(frames)


def show(results):
    by_sort = defaultdict(list)
    for each in results:
        by_sort[each["sort"]].append(each)
    by_sort["all"] = [each for each in results if "chance" in each]
    for sort, some in by_sort.items():
        keys = ["right", "chance"] if sort == "all" else ["right", "own", "chance", "gap", "denied"]
        cells = [
            c for key in keys if key in some[0] for c in (key, np.mean([r[key] for r in some]))
        ]
        sure = [each["right"] for each in some if each.get("chance", 0) >= 0.8]
        report(sort, len(some), *cells, "at 0.8", len(sure), "of those, right", sum(sure))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    for name, default in (("splices", 40), ("clips", 52), ("drawn", 10)):
        parser.add_argument(f"--{name}", type=int, default=default, help="how many")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    with SmartSight(seed=0) as model:
        rows = [
            row
            for run in (splices, clips, drawn)
            for row in run(
                arguments.data / "msrvtt-more", arguments.work, model, vars(arguments)[run.__name__]
            )
        ]
    show([each for row in rows for each in row["results"]])
