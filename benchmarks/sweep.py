"""The engine against stock greedy `generate` over candidate counts and answer lengths, on a CPU."""

import argparse

from harness import (
    FIRST_QUESTION,
    NEXT_QUESTIONS,
    Stock,
    describe_machine,
    exactly,
    paper_options,
    report,
    timed,
)
from smartsight import SmartSight, Video
from smartsight.options import DEFAULT_MODEL


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--tokens", type=int, nargs="+", default=[16, 128])
    parser.add_argument("--candidates", type=int, nargs="+", default=[1, 10, 60])
    arguments = parser.parse_args()
    frames = Video(arguments.video).sample(arguments.frames)
    stock = Stock.load(DEFAULT_MODEL)
    engine = SmartSight(device="cpu", num_frames=arguments.frames)
    stock.generate(Video(frames).sample(1), "Hello.", **exactly(4))
    engine.ask(frames, "Hello.", num_frames=1, **exactly(4))
    describe_machine()
    report("tokens", "N", "greedy s", "first s", "to greedy", "next s", "to greedy", "vanished at")
    for tokens in arguments.tokens:
        greedy, _ = timed(stock.generate, frames, FIRST_QUESTION, **exactly(tokens))
        for count in arguments.candidates:
            options = {"num_candidates": count, **paper_options(tokens)}
            engine.cache.clear()
            first, answer = timed(engine.ask, frames, FIRST_QUESTION, **options)
            following, _ = timed(engine.ask, frames, NEXT_QUESTIONS[0], **options)
            ratios = first, first / greedy, following, following / greedy
            report(tokens, count, greedy, *ratios, answer.vav_token)


if __name__ == "__main__":
    main()
