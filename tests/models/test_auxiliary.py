"""The models that load beside the video model."""

import threading
from concurrent.futures import ThreadPoolExecutor

from smartsight import CancelledError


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
