"""The server's page, in Chromium."""

import threading

import av
import numpy as np
import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from smartsight import Evidence, Progress

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture(scope="module")
def webm(tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "clip.webm"
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libvpx", 2, width=64, height=64)
        for pixels in np.random.default_rng(0).integers(0, 256, (60, 64, 64, 3), np.uint8):
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        output.mux(stream.encode(None))
    return path


class Page:
    def __init__(self, browser, address, video):
        self.browser = browser
        browser.get(address)
        self["file"].send_keys(str(video))
        self["question"].send_keys("What happens?")

    def __getitem__(self, name):
        return self.browser.find_element(By.ID, name)

    def text_of(self, name, part=""):
        waiting = WebDriverWait(self.browser, 30, 0.05)
        return waiting.until(lambda _: part in (text := self[name].text) and text)


def test_it_shows_progress_the_answer_as_text_and_evidence_that_plays(
    browser, serve, engine, webm, monkeypatch
):
    real, go = engine.chat, threading.Event()

    def chat(messages, **options):
        options["on_progress"](Progress("encoding", 3, 8))
        go.wait(30)
        update = {"text": MARKUP, "evidence": (Evidence("speech", 21, 24, MARKUP),)}
        return real(messages, **options).model_copy(update=update | {"confidence": 0.625})

    monkeypatch.setattr(engine, "chat", chat)
    page = Page(browser, address := serve(engine), webm)
    page["ask"].click()
    assert page.text_of("status", "Encoding") == "Encoding: 3 of 8"
    go.set()
    assert page.text_of("text") == MARKUP
    assert page.text_of("confidence").startswith("Confidence 0.63, not calibrated: ")
    assert page.text_of("evidence") == f"0:21 to 0:24, speech: {MARKUP}"
    assert (browser.title, browser.find_elements(By.CSS_SELECTOR, "img, b")) == ("SmartSight", [])
    page["evidence"].find_element(By.TAG_NAME, "button").click()
    assert page["player"].get_property("currentTime") >= 21
    assert not page["player"].get_property("paused")
    loaded = browser.execute_script(
        "return performance.getEntriesByType('resource').map(e => e.name)"
    )
    assert all(address in name for name in loaded)


def test_it_asks_for_the_key_and_shows_errors(browser, serve, engine, tmp_path):
    (bad := tmp_path / "bad.mp4").write_bytes(b"no video")
    page = Page(browser, serve(engine, api_key="sesame"), bad)
    page["ask"].click()
    assert "API key" in page.text_of("error")
    page["key"].send_keys("sesame")
    page["ask"].click()
    assert "it is not a video file" in page.text_of("error", "bad.mp4")
