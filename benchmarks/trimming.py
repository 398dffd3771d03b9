"""What trimming leaves of long descriptions; docs/confidence.md has the results.

DATA is as for `sorts.py`. A word is supported if one of the clip's 20 captions has it.
"""

import argparse
from pathlib import Path

import numpy as np

import msrvtt
import sorts
from harness import report
from smartsight import SmartSight
from smartsight.jobs.evaluation.asking import Plan
from smartsight.jobs.evaluation.items import Item
from smartsight.jobs.evaluation.run import evaluate
from smartsight.jobs.evaluation.trimming import words_by_sentence

CLIPS = 24


def run(data, work, engine):
    folder = data.resolve() / "msrvtt-more"
    items = [
        Item(
            id=clip["id"],
            video=str(folder / clip["video"]),
            question=msrvtt.AT_LENGTH[number % 2],
            references=clip["captions"],
            max_new_tokens=96,
        )
        for number, clip in enumerate(sorts.chosen_clips(folder)[:CLIPS])
    ]
    _, records, _ = evaluate(engine, items, work / "descriptions.jsonl", Plan(compare=False))
    confidences, supported = words_by_sentence(records)
    for least in (0, np.median(confidences), 0.4, 0.5, 0.6):
        kept = confidences >= least
        report(least, "keeps", kept.mean(), "of which unsupported", 1 - supported[kept].mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    run(**vars(parser.parse_args()), engine=SmartSight(seed=0))
