"""Write the labelled set that the shipped profiles were fitted on, for `smartsight calibrate`.

It takes a folder with MSR-VTT clips and a `clips.jsonl` (see docs/confidence.md). The questions
in msrvtt_questions.tsv are model-labelled: a model wrote them from each clip's captions.
"""

import argparse
import csv
import json
import random
from pathlib import Path

# Wordings rotate, so that a profile cannot lean on one.
CHOOSE = (
    "Which sentence describes the video best?",
    "What happens in this clip?",
    "Pick the caption that fits.",
)
YES_NO = ("Is it true that {}?", "Does the video show that {}?", "Is this a video in which {}?")
DESCRIBE = (
    "Describe what happens in this video in one or two sentences.",
    "What is going on here?",
    "Give a short summary of the clip.",
)
AT_LENGTH = ("Describe this video in detail.", "Tell me everything that you can see.")


def from_public_labels(number, clip):
    options, captions = clip["options"], clip["captions"]
    true, changed = options[clip["true_option"]], options[clip["contrast_option"]]
    unrelated = next(option for option in options if option not in (true, changed))
    question = CHOOSE[number % 3]
    yield "five choices", {"question": question, "choices": options, "answer": true}
    for statement, holds in ((true, True), (changed, False)):
        question = YES_NO[number % 3].format(statement.rstrip(". "))
        yield "yes or no", {"question": question, "answer": holds, "max_new_tokens": 10}
        yield "claims", {"claim": statement, "answer": holds}
    if number % 3 == 0:
        yield "other claims", {"claim": unrelated, "answer": False}
        yield "other claims", {"claim": clip["search_query"], "answer": True}
    described = {"references": captions, "question": DESCRIBE[number % 3], "max_new_tokens": 36}
    yield "descriptions", described
    if number % 6 == 0:
        question = AT_LENGTH[number // 6 % 2]
        yield "long descriptions", described | {"question": question, "max_new_tokens": 128}


def from_model_labels(number, clip, labels, foreign):
    references = [labels["answer"], *clip["captions"]]
    asked = {"question": labels["question"], "max_new_tokens": 36}
    yield "questions", asked | {"references": references}
    question = labels["yes_no_question"]
    yield (
        "everyday yes or no",
        {"question": question, "answer": labels["yes_no"], "max_new_tokens": 10},
    )
    if number % 2:
        choices = [labels["answer"], *labels["wrong"].split(",")]
        random.Random(number).shuffle(choices)
        yield "short choices", asked | {"choices": choices, "answer": labels["answer"]}
    if number % 3 == 1:
        yield "false premises", asked | {"question": foreign["question"], "references": []}


def rows(folder):
    clips = map(json.loads, (folder / "clips.jsonl").read_text("utf-8").splitlines())
    with Path(__file__).with_name("msrvtt_questions.tsv").open(encoding="utf-8") as file:
        questions = {f"video{row['clip']}": row for row in csv.DictReader(file, delimiter="\t")}
    # These take something for granted that other clips do not show.
    particular = [row for row in questions.values() if row["only_here"]]
    for number, clip in enumerate(clips):
        labelled = list(from_public_labels(number, clip))
        if labels := questions.get(clip["id"]):
            foreign = random.Random(number).choice([row for row in particular if row is not labels])
            labelled += from_model_labels(number, clip, labels, foreign)
        video = str(folder.resolve() / clip["video"])
        for place, (task, fields) in enumerate(labelled):
            yield {"id": f"{clip['id']}/{place}", "video": video, "task": task, **fields}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for row in rows(parser.parse_args().folder):
        print(json.dumps(row))
