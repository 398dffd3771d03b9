"""Whether rounding loses a brief act, on GMDCSA24's clips (Alam et al., 2024).

FOLDER has the clips and a `labels.jsonl` with `id`, `video` and `answer`. Besides the clips, each
fall's last two frames are put among six of the same person's daily life.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from PIL import Image

from harness import report
from smartsight import SmartSight, Video

CLAIM = "A person falls."


def frames_of(path):
    """At the size that the model sees, so that clips of different shapes can be spliced."""
    pixels = Video(path).sample(8).pixels
    return np.stack([Image.fromarray(frame).resize((512, 512)) for frame in pixels])


def videos(folder):
    rows = [json.loads(line) for line in (folder / "labels.jsonl").read_text().splitlines()]
    frames = {row["id"]: frames_of(folder / row["video"]) for row in rows}
    for row in rows:
        yield row["id"], row["answer"], frames[row["id"]]
    for place, fall in enumerate(row["id"] for row in rows if row["answer"]):
        person = fall.split("_")[0]
        daily = next(r["id"] for r in rows if not r["answer"] and r["id"].startswith(person))
        spliced = np.insert(frames[daily][:6], place % 7, frames[fall][-2:], axis=0)
        yield f"{fall} in {daily}", True, spliced


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    engines = SmartSight(dtype="float32"), SmartSight()
    report("video", "has a fall", "exact", "default")
    for name, truth, pixels in videos(folder):
        report(name, truth, *(float(engine.verify(pixels, CLAIM)) for engine in engines))
