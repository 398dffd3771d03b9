"""Making calls overlap, however the threads are scheduled."""

import time
from concurrent.futures import ThreadPoolExecutor


def wait_for_calls(turns, count):
    deadline_s = time.monotonic() + 60
    while len(turns._by_thread) < count:
        assert time.monotonic() < deadline_s, "the other calls never asked for the model"
        time.sleep(0.001)


def at_once(engine, first, *others, when=("sampling", 2)):
    """Each takes options. The others queue for the model when the first has got so far."""
    futures = []

    def start_the_others(progress):
        if progress[:2] == when and not futures:
            futures.extend(map(pool.submit, others))
            wait_for_calls(engine._shared.decoder.turns, 1 + len(others))

    with ThreadPoolExecutor(1 + len(others)) as pool:
        result = pool.submit(first, on_progress=start_the_others).result()
        return [result, *(future.exception() or future.result() for future in futures)]
