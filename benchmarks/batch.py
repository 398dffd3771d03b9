"""A batch of five questions a video, beside a loop of stock greedy answers. Reading is included."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import (
    FIRST_QUESTION,
    NEXT_QUESTIONS,
    Stock,
    describe_machine,
    exactly,
    in_own_process,
    paper_options,
    report,
    timed,
)
from smartsight import SmartSight, Video, run_batch
from smartsight.options import DEFAULT_MODEL
from smartsight_integrations.ray import RayRunner

QUESTIONS = FIRST_QUESTION, *NEXT_QUESTIONS, "What happens at the end?"
TOKENS = 64


def stock_loop(rows):
    stock = Stock.load(DEFAULT_MODEL)
    return timed(
        lambda: [
            stock.generate(Video(row["video"]).sample(8), row["question"], **exactly(TOKENS))
            for row in rows
        ]
    )[0]


def batch(rows, on_ray):
    model, where = (DEFAULT_MODEL, {"runner": RayRunner()}) if on_ray else (SmartSight(), {})
    with TemporaryDirectory() as folder:
        out = Path(folder, "out.jsonl")
        seconds, results = timed(run_batch, rows, out, model, **where, **paper_options(TOKENS))
    assert all("text" in result for result in results), results
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    pairs = [(video, question) for question in QUESTIONS for video in parser.parse_args().videos]
    rows = [
        {"id": n, "video": video, "question": question} for n, (video, question) in enumerate(pairs)
    ]
    describe_machine()
    baseline, _ = in_own_process(stock_loop, rows)
    report("stock greedy", len(rows), baseline)
    for label, on_ray in (("one process", False), ("Ray, with starting and loading", True)):
        seconds, _ = in_own_process(batch, rows, on_ray)
        report(label, len(rows), seconds, "times the throughput", baseline / seconds)
