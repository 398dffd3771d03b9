"""What rounding changes, against exact arithmetic.

FOLDER has MSR-VTT clips and a `clips.jsonl` (see docs/confidence.md). `answer` appends to a file,
and resumes from it. `compare` pairs the clips that two such files share.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np

from harness import report
from msrvtt import CHOOSE, DESCRIBE, YES_NO
from smartsight import SmartSight
from smartsight.jobs.evaluation.grading import DEFAULT_TAGGER, Grader
from smartsight.jobs.evaluation.items import Item
from smartsight.jobs.evaluation.metrics import auroc, calibration_error, estimate
from smartsight.options import DEFAULT_MODEL

KINDS = "choice", "claim", "yes_no", "word"


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def closed_answers(engine, video, number, clip):
    """Each has a kind, a confidence, and whether what that stands for is true."""
    choices = clip["options"]
    true, changed = choices[clip["true_option"]], choices[clip["contrast_option"]]
    unrelated = next(choice for choice in choices if choice not in (true, changed))
    answer = engine.ask(video, CHOOSE[number % 3], choices=choices)
    yield "choice", answer.confidence, answer.text == true
    for claim in (true, changed, unrelated, clip["search_query"]):
        yield "claim", float(engine.verify(video, claim)), claim not in (changed, unrelated)
    for claim in (true, changed):
        question = YES_NO[number % 3].format(claim.rstrip(". "))
        yield "yes_no", engine.chance_of_yes(video, question), claim == true


def described_words(engine, video, number, clip):
    answer = engine.ask(video, DESCRIBE[number % 3], max_new_tokens=36)
    item = Item(id=clip["id"], video=str(video), references=clip["captions"])
    spans = [span for span in answer.spans if span.level == "word"]
    supported = Grader(item, DEFAULT_TAGGER).supported([span.text for span in spans])
    return [("word", span.confidence, ok) for span, ok in zip(spans, supported, strict=True)]


def answer_all(arguments):
    engine = SmartSight(arguments.model, dtype=arguments.dtype, quantize=arguments.quantize, seed=0)
    clips = read_rows(arguments.folder / "clips.jsonl")[: arguments.limit]
    for number in range(len(read_rows(arguments.out)), len(clips)):
        clip = clips[number]
        asked = engine, arguments.folder / clip["video"], number, clip
        words = described_words(*asked) if number % 2 else []
        row = [*closed_answers(*asked), *words]
        with arguments.out.open("a") as file:
            print(json.dumps(row), file=file)


def accuracy(kind, confidences, truths):
    return truths.mean() if kind in ("choice", "word") else ((confidences > 0.5) == truths).mean()


def change_in(measure, ours, theirs):
    """The change in a measure, and its standard error over resamples of the clips."""
    table = np.array([(*row, side) for side, rows in enumerate((theirs, ours)) for row in rows])

    def change(confidences, truths, side):
        before, after = (measure(confidences[side == s], truths[side == s]) for s in (0, 1))
        return after - before

    found = estimate(change, table[:, 0].tolist(), *table[:, 1:].T)
    before = measure(*np.array(theirs, float)[:, 1:].T)
    return f"{before:.3f} {found.value:+.3f} ± {found.error:.3f}"


def of_kind(rows, kind):
    return [(clip, *one[1:]) for clip, row in enumerate(rows) for one in row if one[0] == kind]


def compare(arguments):
    exact, other = read_rows(arguments.exact), read_rows(arguments.other)
    count = min(len(exact), len(other))
    report(f"{count} clips", "count", "right", "AUROC", "calibration error", "mean shift")
    for kind in KINDS:
        theirs, ours = of_kind(exact[:count], kind), of_kind(other[:count], kind)
        measures = partial(accuracy, kind), auroc, calibration_error
        changes = [change_in(measure, ours, theirs) for measure in measures]
        # The two runs may write other words.
        shift = "" if kind == "word" else abs(np.subtract(ours, theirs)[:, 1]).mean()
        report(kind, len(ours), *changes, shift)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    answering = commands.add_parser("answer")
    answering.add_argument("folder", type=Path)
    answering.add_argument("out", type=Path)
    answering.add_argument("--model", default=DEFAULT_MODEL)
    answering.add_argument("--dtype")
    answering.add_argument("--quantize")
    answering.add_argument("--limit", type=int)
    answering.set_defaults(run=answer_all)
    comparing = commands.add_parser("compare")
    comparing.add_argument("exact", type=Path)
    comparing.add_argument("other", type=Path)
    comparing.set_defaults(run=compare)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
