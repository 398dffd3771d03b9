"""The models that load beside the video model."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

from smartsight import CancelledError
from smartsight.models.auxiliary import AuxiliaryModels


def test_the_second_models_download_holds_up_no_call_and_can_be_cancelled(
    engine, clip, profile, monkeypatch
):
    started, downloaded, cancel = threading.Event(), threading.Event(), threading.Event()

    def download(*_):
        started.set()
        downloaded.wait(60)
        raise OSError

    monkeypatch.setattr("smartsight.models.auxiliary.load_encoder", download)
    options = profile(claim={"image_text": 1})
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(engine.verify, clip, "It moves.", cancel=cancel, **options)
        assert started.wait(60)
        assert engine.ask(clip, "What?", timeout_s=30).text
        cancel.set()
        assert isinstance(waiting.exception(30), CancelledError)
    downloaded.set()
    assert engine.ask(clip, "What?", timeout_s=30).text


def test_models_load_one_at_a_time(monkeypatch):
    loading, seen_together = [], []

    def load(name, *_):
        loading.append(name)
        time.sleep(0.05)
        seen_together.append(len(loading))
        loading.remove(name)

    monkeypatch.setattr("smartsight.models.auxiliary.load_entailment", load)
    models = AuxiliaryModels("cpu", local_files_only=True)
    wait([models.entailment(name) for name in "abc"])
    assert seen_together == [1, 1, 1]
