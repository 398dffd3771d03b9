"""Scored answers against the fastest peer's greedy one, on a CPU.

The models are loaded and warm, and the frames are read. The contenders take turns, so that a
change in the machine's speed meets them all. A ratio is the median of the rounds' ratios.
"""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from statistics import median

import llama_cpp
from harness import (
    FIRST_QUESTION,
    NEXT_QUESTIONS,
    Stock,
    describe_machine,
    exactly,
    in_own_process,
    report,
    timed,
    timed_by_stage,
)
from smartsight import SmartSight, Video
from smartsight.options import DEFAULT_MODEL

CLAIM = "A person walks across a room."


def warm_engine(frames, **options):
    engine = SmartSight(device="cpu", seed=0, **options)
    engine.ask(frames, "Hello.", num_frames=1, **exactly(12))
    return engine


def answer_once(frames, options):
    warm_engine(frames, **options).ask(frames, FIRST_QUESTION)


def one_round(engine, peers, frames, arguments):
    """Yield each case's name, its seconds, and those of the fastest peer for the same work."""
    greedy = {
        name: timed(peer, frames, FIRST_QUESTION, arguments.tokens)[0] for name, peer in peers
    }
    best = min(greedy.values())
    for name, seconds in greedy.items():
        yield f"{name}, greedy", seconds, best
    for selection in ("auto", "tac"):
        options = {"selection": selection, "num_frames": arguments.frames}
        engine.cache.clear()
        seconds, stages, _ = timed_by_stage(engine, frames, FIRST_QUESTION, **options)
        yield f"{selection}, first question", seconds, best
        for stage, seconds in stages.items():
            yield f"  {selection}, {stage}", seconds, best
        seconds, _ = timed(engine.ask, frames, NEXT_QUESTIONS[0], **options)
        yield f"{selection}, next question", seconds, best
    one_token, _ = timed(dict(peers)["stock"], frames, f"Is this true? {CLAIM}", 1)
    yield "stock, one token", one_token, one_token
    engine.cache.clear()
    seconds, _ = timed(engine.verify, frames, CLAIM, num_frames=arguments.frames)
    yield "first verify", seconds, one_token


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--candidates", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--llama-cpp", nargs=3, metavar=("SERVER", "MODEL", "PROJECTOR"))
    parser.add_argument("--memory", action="store_true", help="measure peak memory instead")
    arguments = parser.parse_args()
    frames = Video(arguments.video).sample(arguments.frames)
    options = {"num_candidates": arguments.candidates, **exactly(arguments.tokens)}
    describe_machine()
    if arguments.memory:
        for selection in ("auto", "tac"):
            more = {"selection": selection, "num_frames": arguments.frames}
            report(selection, "peak GB", in_own_process(answer_once, frames, options | more)[1])
        return
    stock = Stock.load(DEFAULT_MODEL)
    peers = [("stock", lambda *asked: stock.generate(*asked[:2], **exactly(asked[2])))]
    results = defaultdict(list)
    with ExitStack() as stack:
        if arguments.llama_cpp:
            server = stack.enter_context(llama_cpp.serving(*arguments.llama_cpp))
            peers.append(("llama.cpp", server.generate))
        for _, peer in peers:
            peer(Video(frames).sample(1), "Hello.", 4)
        run = partial(one_round, warm_engine(frames, **options), peers, frames, arguments)
        for _ in range(arguments.rounds):
            for name, seconds, peer_seconds in run():
                results[name].append((seconds, seconds / peer_seconds))
    report("case", "seconds", "to the fastest peer", "range")
    for name, runs in results.items():
        seconds, ratios = zip(*runs, strict=True)
        report(name, median(seconds), median(ratios), f"{min(ratios):.2f} to {max(ratios):.2f}")


if __name__ == "__main__":
    main()
