"""The paper's rivals on MSR-VTT clips; docs/evaluation.md has the results.

`labels` prints the rows for `smartsight eval --rivals`. `cost` times each method from an empty
cache. FOLDER has the clips and a `clips.jsonl` (see docs/confidence.md).
"""

import argparse
import json
from functools import partial
from pathlib import Path

import long_sets
from harness import describe_machine, exactly, report, timed
from smartsight import SmartSight
from smartsight.calls import one_turn
from smartsight.jobs.evaluation import rivals

QUESTION = "Describe what happens in this video in one sentence."
CLIPS = 150
FRAMES = 4
TOKENS = 24


def rows(folder):
    for clip in long_sets.read_rows(folder / "clips.jsonl")[:CLIPS]:
        video = str(folder.resolve() / clip["video"])
        asked = {"question": QUESTION, "max_new_tokens": TOKENS, "task": "descriptions"}
        yield {"id": clip["id"], "video": video, "references": clip["captions"], **asked}


def labels(folder):
    print(*map(json.dumps, rows(folder)), sep="\n")


def cost(folder):
    describe_machine()
    engine = SmartSight(num_frames=FRAMES, seed=0, **exactly(TOKENS))

    def by_rival(name, messages):
        return rivals.answer_by(name, engine._call(messages, {}), "facebook/dinov2-small")

    paper = partial(engine.chat, selection="tac")
    methods = {
        "greedy": partial(paper, temperature=0),
        **{name: partial(by_rival, name) for name in rivals.METHODS},
        "TAC": partial(paper, early_stop=False),
        **{f"TAC, early stop, N={n}": partial(paper, num_candidates=n) for n in (2, 5, 10)},
        "default": engine.chat,
    }
    warming, *timing = (one_turn(row["video"], QUESTION) for row in list(rows(folder))[:3])
    methods["DINO-HEAL"](warming)
    methods["default"](warming)
    for name, method in methods.items():
        seconds = []
        for messages in timing:
            engine.cache.clear()
            seconds.append(timed(method, messages)[0])
        report(name, *seconds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["labels", "cost"])
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    {"labels": labels, "cost": cost}[arguments.part](arguments.folder)
