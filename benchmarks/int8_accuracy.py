"""What `quantize="int8"` changes: greedy answers to five-way choices, exact and lossy.

FOLDER has `videos/` and a `clips.jsonl` whose rows give `video`, `options` and `true_option`.
Results are appended to OUT as they come, and a second run resumes from them.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from harness import report
from smartsight import SmartSight

LETTERS = "ABCDE"


def question(options):
    listed = "\n".join(f"{letter}. {text}" for letter, text in zip(LETTERS, options, strict=True))
    return f"Which sentence describes the video?\n{listed}\nAnswer with the letter."


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--frames", type=int, default=2)
    arguments = parser.parse_args()
    options = {"num_frames": arguments.frames, "temperature": 0, "max_new_tokens": 3}
    engines = [SmartSight(device="cpu", quantize=q, **options) for q in (None, "int8")]
    for row in read_rows(arguments.folder / "clips.jsonl")[len(read_rows(arguments.out)) :]:
        video = arguments.folder / row["video"]
        answers = [engine.ask(video, question(row["options"])) for engine in engines]
        result = {
            "right": LETTERS[row["true_option"]],
            "chosen": [answer.text.removeprefix("Answer:").strip()[:1] for answer in answers],
            "confidence": [answer.confidence for answer in answers],
            "tac": [answer.tac.score for answer in answers],
        }
        with arguments.out.open("a") as out:
            print(json.dumps(result), file=out)

    results = read_rows(arguments.out)
    right = np.array([[chosen == r["right"] for chosen in r["chosen"]] for r in results], float)
    change = right[:, 1] - right[:, 0]
    report("clips", len(results), "accuracy, exact and int8", *right.mean(0))
    report("change", change.mean(), "standard error", change.std(ddof=1) / len(change) ** 0.5)
    report("same choice", np.mean([len(set(r["chosen"])) == 1 for r in results]))
    for score in ("confidence", "tac"):
        report(f"mean shift in {score}", np.abs(np.diff([r[score] for r in results])).mean())


if __name__ == "__main__":
    main()
