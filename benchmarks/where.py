"""Does attention tell where in a video an answer comes from?

Four clips are spliced, two frames each, and a caption of each is put to the model. Attention's bias
towards certain places is removed by dividing by the other splices' mean at each place.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from harness import report
from smartsight import SmartSight, Video
from smartsight.confidence.profile import Profile
from smartsight.jobs.evaluation.metrics import estimate
from smartsight.options import DEFAULT_MODEL

PARTS, FRAMES = 4, 2


def attention(engine, folder, clips):
    """[way of asking, clip asked about, time step]"""
    sampled = [Video(folder / clip["video"]).sample(2 * PARTS).pixels[2::4] for clip in clips]
    video = Video(np.concatenate(sampled), fps=0.5)
    captions = [clip["options"][clip["true_option"]] for clip in clips]
    options = {"temperature": 0, "max_new_tokens": 16}
    answers = [
        [engine.verify(video, caption).answer for caption in captions],
        [engine.ask(video, f"Describe the part where {c}.", **options) for c in captions],
    ]
    return [[answer.candidates[0].frame_attention for answer in row] for row in answers]


def main(engine, folder, splices):
    clips = list(map(json.loads, (folder / "clips.jsonl").read_text("utf-8").splitlines()))
    by_size = defaultdict(list)
    for clip in clips:
        by_size[Video(folder / clip["video"]).sample(1).pixels.shape].append(clip)
    groups = [
        group for same in by_size.values() for group in zip(*[iter(same)] * PARTS, strict=False)
    ]
    groups = groups[:splices]
    found = np.array([attention(engine, folder, group) for group in groups])
    found /= found.sum(-1, keepdims=True)
    usual = (found.sum((0, 2), keepdims=True) - found.sum(2, keepdims=True)) / (splices - 1) / PARTS
    report("way of asking", "attention", "right clip (chance: 0.25)", "low", "high")
    for way, name in enumerate(("verify", "ask")):
        for label, weights in (("raw", found), ("bias removed", found / usual)):
            hits = weights[:, way].argmax(-1) // FRAMES == np.arange(PARTS)
            splice = np.arange(splices).repeat(PARTS)
            report(name, label, *estimate(np.mean, splice, hits.flatten())[:3])
    return found


def add_to_profile(path, found):
    usual = dict(zip(("claim", "open"), found.mean((0, 2)).round(4).tolist(), strict=True))
    Profile(**dict(Profile.load(path)) | {"usual_attention": usual}).save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="with MSR-VTT clips and clips.jsonl")
    parser.add_argument("--splices", type=int, default=24)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--profile", help="add the bias to this file, which turns `moment_s` on")
    arguments = parser.parse_args()
    found = main(SmartSight(arguments.model), arguments.folder, arguments.splices)
    if arguments.profile:
        add_to_profile(arguments.profile, found)
