"""Time and memory to read 32 frames, beside decord. Each run has a process of its own."""

import argparse
import statistics
from pathlib import Path

import numpy as np
import psutil

from harness import describe_machine, in_own_process, report, timed
from smartsight import Video

FRAMES = 32


def with_smartsight(path):
    return Video(path).sample(FRAMES).pixels


def with_decord(path):
    import decord

    reader = decord.VideoReader(str(path))
    return reader.get_batch((np.arange(FRAMES) + 0.5) * len(reader) // FRAMES).asnumpy()


def measure(read, path):
    before = psutil.Process().memory_info().rss / 1e9
    seconds, pixels = timed(read, path)
    assert len(pixels) == FRAMES
    return seconds, before


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", type=Path, nargs="+")
    describe_machine()
    for path in parser.parse_args().videos:
        for read in (with_smartsight, with_decord):
            runs = [in_own_process(measure, read, path) for _ in range(3)]
            seconds = statistics.median(seconds for (seconds, _), _ in runs)
            added = statistics.median(peak - before for (_, before), peak in runs)
            report(path.name, path.stat().st_size / 1e9, read.__name__, seconds, "added GB", added)
