"""Many callers on one model; docs/server.md has the results.

`load` uses a tiny random model and stays on loopback. The others use the default model.
"""

import argparse
import random
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2
import psutil

from harness import FIRST_QUESTION, describe_machine, exactly, report, timed
from smartsight import CancelledError, SmartSight, Video
from smartsight_integrations.remote import RemoteEngine

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from helpers import clips, tiny
from helpers.serving import served

TOPICS = "setting, light, colours, mood, movement, background, camera work, main figure".split(", ")
QUESTIONS = [f"Describe the {topic}." for topic in TOPICS]


def throughput(video, _):
    engine = SmartSight(seed=0, **exactly(64))
    engine.ask(video, FIRST_QUESTION)
    for selection in ("auto", "tac"):

        def ask(question, selection=selection):
            return engine.ask(video, question, selection=selection).text

        apart_s, apart = timed(lambda ask=ask: list(map(ask, QUESTIONS)))
        with ThreadPoolExecutor(len(QUESTIONS)) as pool:
            together_s, together = timed(lambda ask=ask: list(pool.map(ask, QUESTIONS)))
        same = sum(one == other for one, other in zip(apart, together, strict=True))
        report(selection, apart_s, together_s, "throughput", apart_s / together_s, "same", same)


def during_find(video, long_video):
    engine = SmartSight(seed=0, **exactly(32))
    engine.ask(video, FIRST_QUESTION)
    alone = [timed(engine.ask, video, question)[0] for question in QUESTIONS[:3]]
    searching, cancel = threading.Event(), threading.Event()

    def follow(progress):
        if progress.stage == "searching":
            searching.set()

    with ThreadPoolExecutor(1) as pool:
        options = {"on_progress": follow, "cancel": cancel}
        found = pool.submit(engine.find, long_video, "A person falls.", **options)
        searching.wait()
        beside = [timed(engine.ask, video, question)[0] for question in QUESTIONS[:3]]
        report("find was still running", not found.done())
        cancel.set()
        with suppress(CancelledError):
            found.result()
    report("alone", *alone, "beside find", *beside, "ratio", sum(beside) / sum(alone))


def http(video, _):
    """The server replays one real answer, so that only its own time and the client's are left."""
    engine = SmartSight(seed=0, **exactly(64))
    answer = engine.ask(video, FIRST_QUESTION)
    engine.chat = lambda *_, **__: answer
    with served(engine) as address, RemoteEngine(address) as remote:
        times = [timed(remote.ask, video, FIRST_QUESTION)[0] for _ in range(100)]
    report("median ms added by HTTP", 1e3 * median(times))


def load(*_, clients=32, requests=2000):
    with TemporaryDirectory() as folder:
        options = {"selection": "tac", "num_frames": 4, "num_candidates": 3, "seed": 0}
        engine = SmartSight(tiny.save(tiny.qwen, Path(folder)), max_new_tokens=8, **options)
        paths = [clips.write(Path(folder, f"{n}.avi"), clips.scenes(seed=n)) for n in range(4)]
        cases = [(path, question) for path in paths for question in QUESTIONS]
        wanted = {case: engine.ask(Video(case[0]), case[1]).text for case in cases}
        report("different answers", len(set(wanted.values())), "of", len(cases))
        engine.options.media_root = folder
        with served(engine) as address, httpx2.Client(base_url=address, timeout=120) as client:
            outcomes = Counter()
            with ThreadPoolExecutor(clients) as pool:
                sent = pool.map(lambda n: _one_request(client, n, wanted), range(requests))
                for done, outcome in enumerate(sent, 1):
                    outcomes[outcome] += 1
                    if done % (requests // 5) == 0:
                        report(done, "GB", psutil.Process().memory_info().rss / 1e9)
            report(dict(outcomes))
            lines = client.get("/metrics").text.splitlines()
            report(*(line for line in lines if line.startswith("smartsight_requests_total")))


def _one_request(client, number, wanted):
    rng = random.Random(number)
    path, question = case = rng.choice(list(wanted))
    content = [{"type": "video_url", "video_url": path.name}, {"type": "text", "text": question}]
    request = {"json": {"messages": [{"role": "user", "content": content}]}}
    if number % 10 == 1:
        request["timeout"] = rng.uniform(0.01, 0.3)
    elif number % 10 == 2:
        faults = {"content": b'{"messages": ['}, {"json": request["json"] | {"num_frames": -1}}
        request = rng.choice(faults)
    try:
        while (response := client.post("/v1/chat/completions", **request)).status_code == 429:
            time.sleep(0.05)
    except httpx2.TimeoutException:
        return "disconnected"
    if not response.is_success:
        return response.status_code
    is_right = response.json()["choices"][0]["message"]["content"] == wanted[case]
    return "right" if is_right else "another answer"


if __name__ == "__main__":
    runs = {run.__name__: run for run in (throughput, during_find, http, load)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path, help="a short clip")
    parser.add_argument("long_video", type=Path, help="minutes from a fixed camera")
    parser.add_argument("runs", nargs="+", choices=runs)
    arguments = parser.parse_args()
    describe_machine()
    for name in arguments.runs:
        runs[name](arguments.video, arguments.long_video)
