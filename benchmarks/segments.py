"""How well the default gamma finds cuts: clips are spliced, two neighbouring frames from each."""

import argparse

import numpy as np
from PIL import Image

from harness import report
from smartsight import SmartSight, Video
from smartsight.options import DEFAULT_MODEL

CLIPS_PER_SPLICE = 4


def two_frames(path):
    frames = Video(path, start_s=5, end_s=5.66).sample(2)
    return [Image.fromarray(picture).resize((298, 224)) for picture in frames.pixels]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="+", help="of six seconds or more")
    parser.add_argument("--still", nargs="*", default=[], help="videos from a fixed camera")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    engine = SmartSight(arguments.model, max_new_tokens=1, num_frames=2 * CLIPS_PER_SPLICE)
    at_cuts, inside_clips = [], []
    for first in range(0, len(arguments.clips), CLIPS_PER_SPLICE):
        paths = arguments.clips[first : first + CLIPS_PER_SPLICE]
        frames = [frame for path in paths for frame in two_frames(path)]
        starts = engine.ask(frames, "What happens?").segment_starts
        at_cuts += [step in starts for step in range(2, len(frames), 2)]
        inside_clips += [step in starts for step in range(1, len(frames), 2)]
    report("cuts found", np.sum(at_cuts), "of", len(at_cuts))
    report("boundaries inside a clip", np.sum(inside_clips), "of", len(inside_clips))
    for path in arguments.still:
        report(path, "segments", engine.ask(path, "What happens?").tac.segments)


if __name__ == "__main__":
    main()
