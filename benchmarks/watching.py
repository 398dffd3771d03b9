"""`watch` on GMDCSA24's clips (Alam et al., 2024); docs/watching.md has the results.

`rtsp` and `hls` play them in real time through servers on loopback, and need `mediamtx` and
`ffmpeg`. `calm` counts false alarms in files. `memory` feeds an hour to a tiny random model.
"""

import argparse
import json
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import long_sets
from harness import describe_machine, report
from smartsight import CancelledError, SmartSight, Video

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import cameras, tiny

CLAIMS = ["A person falls.", "There is a fire.", "A dog enters the room."]
SIZE = 1280, 720
RATE = 20
REST_S = 8
IDLE_S = 30


def day(data, work):
    """Rest, then each clip between two rests. Return the file and when each clip plays."""
    folder, path = data / "falls", work / "day.mp4"
    rows = long_sets.read_rows(folder / "labels.jsonl")
    now_s = IDLE_S
    for row in rows:
        row["start_s"] = now_s + REST_S
        row["end_s"] = row["start_s"] + Video(folder / row["video"]).extent().length_s
        now_s = row["end_s"] + REST_S

    def frames():
        for row in rows:
            clip = long_sets.frames_of(folder / row["video"], SIZE)
            rest_s = REST_S + (IDLE_S if row is rows[0] else 0)
            yield from clip[:1] * rest_s * RATE
            yield from (frame for frame in clip for _ in range(RATE // 10))
            yield from clip[-1:] * REST_S * RATE

    if not path.exists():
        noise = np.random.default_rng(0).integers(0, 9, (7, *SIZE[::-1], 3), np.uint8)  # a sensor's
        noisy = (np.minimum(frame, 247) + noise[n % 7] for n, frame in enumerate(frames()))
        long_sets.write(path, noisy, SIZE, RATE)
    return path, rows


def live(data, work, serving):
    path, rows = day(data, work)
    engine, cancel, process, alerts = SmartSight(), threading.Event(), psutil.Process(), []
    list(engine.watch(Video(path, end_s=1), CLAIMS))  # so that every model has loaded

    def idle():
        time.sleep(IDLE_S / 2)
        report("share of a core while nothing moves", process.cpu_percent(IDLE_S / 2) / 100)

    with serving(path, work, loops=False) as camera, suppress(CancelledError):
        threading.Thread(target=idle).start()
        threading.Timer(rows[-1]["end_s"] + 2 * REST_S, cancel.set).start()
        options = {"on_gap": report, "private_hosts": "127.0.0.1", "cancel": cancel}
        for alert in engine.watch(camera.url, CLAIMS, **options):
            alerts.append((time.monotonic() - camera.started_s, alert))
            report(*alerts[-1])
    ends_s = [row["start_s"] for row in rows[1:]] + [np.inf]
    for row, end_s in zip(rows, ends_s, strict=True):
        onset_s = row["start_s"] + (long_sets.fall_start(row) if row["answer"] else 0)
        own = [(at - onset_s, a.claim) for at, a in alerts if row["start_s"] < at < end_s + 2]
        report(row["id"], "seconds from its start to each alert", own)


def rtsp(data, work):
    live(data, work, cameras.rtsp)


def hls(data, work):
    live(data, work, cameras.hls)


def calm(data, _):
    engine = SmartSight()
    for name in ("one-by-one-person-detection.mp4", "bottle-detection.mp4"):
        video = Video(data / "open" / name)
        alerts = [alert.metadata() for alert in engine.watch(video, CLAIMS)]
        report(name, video.extent().length_s, json.dumps(alerts))


def memory(data, work):
    long_sets.hours(data / "falls", path := work / "hour.mp4", 1)
    engine = SmartSight(tiny.save(tiny.FAMILIES["smolvlm"], work / "tiny"))
    process, resident = psutil.Process(), {}

    def note(progress):
        resident[progress.done // 600] = process.memory_info().rss / 1e9

    with cameras.piped(path):
        list(engine.watch("-", CLAIMS, on_progress=note, on_gap=lambda _: None))
    report("GB at the end of each ten minutes", *resident.values())


if __name__ == "__main__":
    parts = {part.__name__: part for part in (rtsp, hls, calm, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    describe_machine()
    for name in arguments.parts:
        parts[name](arguments.data, arguments.work)
