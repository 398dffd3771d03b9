"""`RemoteEngine`, `base_url` and `--server` against the engine that they stand for."""

import json
import pickle
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import HumanMessage

from helpers import clips
from helpers.long_clips import write_room
from smartsight import (
    CancelledError,
    Image,
    InputError,
    Library,
    LowConfidenceError,
    Message,
    PromptTooLongError,
    ServerError,
    TimedOutError,
    Video,
    VideoError,
)
from smartsight.confidence.gate import REFUSAL
from smartsight_integrations.cli import main
from smartsight_integrations.langchain import ChatSmartSight
from smartsight_integrations.remote import RemoteEngine

FLASH = "A light flashes."


@pytest.fixture
def remote(serve, engine):
    with RemoteEngine(serve(engine)) as remote:
        yield remote


def whole(answer):
    return dict(answer) | {"usage": answer.usage.total_tokens}


SOURCES = {
    "a file": lambda clip: Video(clip),
    "a range": lambda clip: Video(clip, start_s=1, end_s=4),
    "bytes": lambda clip: Video(clip.read_bytes()),
    "an array": lambda clip: Video(clips.scenes(), fps=3),
    "sampled frames": lambda clip: Video(Video(clip, start_s=1).sample(4)),
}


@pytest.mark.parametrize("source", SOURCES)
def test_every_field_of_an_answer_is_the_same(remote, engine, clip, source):
    messages = [Message("user", [Image(clips.scenes()[0]), SOURCES[source](clip), "Why?"])]
    answer, wanted = remote.chat(messages), engine.chat(messages)
    assert whole(answer) == whole(wanted)
    assert answer.to_html() == wanted.to_html()


def test_the_other_calls_are_the_same(serve, seeing, tmp_path):
    remote = pickle.loads(pickle.dumps(RemoteEngine(serve(seeing))))
    hall = write_room(tmp_path / "hall.avi", 90, [62])
    assert remote.find(hall, FLASH).metadata() == seeing.find(hall, FLASH).metadata()
    assert remote.verify(hall, FLASH).metadata() == seeing.verify(hall, FLASH).metadata()
    assert remote.summarize(hall) == seeing.summarize(hall)
    assert remote.chance_of_yes(hall, "Is it lit?") == seeing.chance_of_yes(hall, "Is it lit?")
    assert remote.count_tokens(clips.turn(hall)) == seeing.count_tokens(clips.turn(hall))
    assert remote.tokenize("Why?") == seeing.tokenize("Why?")


def test_subtitles_beside_the_video_go_with_it(serve, seeing, talk):
    claim = "The factory will move to Denmark."
    verdict = RemoteEngine(serve(seeing)).verify(talk, claim)
    assert verdict.metadata() == seeing.verify(talk, claim).metadata()
    assert verdict.answer.evidence[0].source == "speech"


def test_a_video_is_uploaded_once_and_again_when_it_has_gone(serve, engine, clip):
    def uploads():
        lines = httpx2.get(f"{address}/metrics").text.splitlines()
        start = 'smartsight_requests_total{route="/v1/files",status="200"}'
        return next(float(line.split()[-1]) for line in lines if line.startswith(start))

    address = serve(engine)
    for question in ("Who?", "Why?"):
        RemoteEngine(address).ask(clip, question)
    assert uploads() == 1
    httpx2.delete(f"{address}/v1/files/file-{Video(clip).content_digest()}")
    RemoteEngine(address).ask(clip, "When?")
    assert uploads() == 2


def test_errors_keep_their_classes(remote, engine, clip, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(b"no video")
    with pytest.raises(VideoError, match=r"bad\.mp4.*not a video"):
        remote.ask(tmp_path / "bad.mp4", "Why?")
    with pytest.raises(VideoError, match="No such file"):
        remote.ask(tmp_path / "none.mp4", "Why?")
    with pytest.raises(VideoError, match="outside media_root"):
        remote.ask(clip, "Why?", media_root=tmp_path)
    with pytest.raises(PromptTooLongError):
        remote.ask(clip, "Why? " * engine.context_tokens)
    with pytest.raises(InputError, match=r"calibration.*operator"):
        remote.ask(clip, "Why?", calibration="mine.json")
    with pytest.raises(TimedOutError):
        remote.ask(clip, "Why?", timeout_s=1e-3)
    with pytest.raises(LowConfidenceError, match="below min_confidence=1") as caught:
        remote.ask(clip, "Why?", min_confidence=1)
    assert caught.value.answer.text == REFUSAL
    assert caught.value.answer.metadata() == engine.ask(clip, "Why?").metadata() | {
        "accepted": False
    }


def test_progress_comes_and_cancelling_stops_it(remote, clip):
    cancel, stages = threading.Event(), []

    def follow(progress):
        stages.append(progress.stage)
        if progress.stage == "sampling":
            cancel.set()

    with pytest.raises(CancelledError):
        remote.ask(clip, "Why?", on_progress=follow, cancel=cancel)
    assert {"encoding", "prefilling", "sampling"} <= set(stages)


def test_a_full_queue_is_waited_for(serve, engine, clip):
    remote = RemoteEngine(serve(engine, max_requests=1))
    questions = [f"Why {n}?" for n in range(4)]
    with ThreadPoolExecutor(4) as pool:
        texts = [answer.text for answer in pool.map(lambda q: remote.ask(clip, q), questions)]
    assert texts == [engine.ask(clip, question).text for question in questions]


def test_a_server_that_is_down_or_refuses_the_key_is_named(serve, engine, monkeypatch):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        origin = f"http://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(ServerError, match=f"Cannot use the server at {origin}"):
            RemoteEngine(origin)
    address = serve(engine, api_key="sesame")
    with pytest.raises(ServerError, match="API key"):
        RemoteEngine(address, api_key="wrong")
    monkeypatch.setenv("SMARTSIGHT_API_KEY", "sesame")
    assert RemoteEngine(address).fingerprint == engine.fingerprint


def test_the_command_line_uses_a_server(serve, engine, clip, capsys, tmp_path):
    flags = ["--server", serve(engine), "--json", "--report", str(tmp_path / "why.html")]
    assert main(["ask", str(clip), "Why?", *flags]) == 0
    wanted = engine.ask(clip, "Why?")
    assert json.loads(capsys.readouterr().out) == {"text": wanted.text, **wanted.metadata()}
    assert (tmp_path / "why.html").read_text("utf-8") == wanted.to_html()
    assert main(["ask", str(clip), "Why?", "--dtype", "float32", *flags]) == 1


def test_the_clients_need_no_pytorch(serve, engine, clip):
    address = serve(engine)
    code = f"""
import sys
from langchain_core.messages import HumanMessage
from smartsight_integrations.cli import main
from smartsight_integrations.langchain import ChatSmartSight, ConfidenceMiddleware, VideoQATool
from smartsight_integrations.llama_index import SmartSightLLM, video_tools
server, clip = {{"base_url": {address!r}}}, {str(clip)!r}
print(ChatSmartSight(**server).invoke([HumanMessage([{{"type": "video", "url": clip}}, "Why?"])]))
print(VideoQATool(videos={{"a": clip}}, **server).invoke({{"video": "a", "question": "Why?"}}))
print(video_tools(SmartSightLLM(**server), videos={{"a": clip}})[0](video="a", question="Why?"))
assert main(["ask", clip, "Why?", "--server", {address!r}]) == 0
assert "torch" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_a_library_is_searched_and_asked(serve, engine, videos, colours, tmp_path):
    library = Library(tmp_path / "store", screen_text=False)
    library.add(videos)
    address = serve(engine, library=library)
    hits = httpx2.post(f"{address}/v1/library/search", json={"query": "green"}).json()["hits"]
    assert hits == [hit.metadata() for hit in library.search("green")]
    reply = httpx2.post(f"{address}/v1/library/ask", json={"question": "green"}, timeout=60).json()
    cited = library.ask("green", engine)
    assert reply == {"text": cited.answer.text, "smartsight": cited.metadata()}
    assert reply["smartsight"]["citations"]


def test_langchains_cache_knows_of_the_servers_gate(serve, engine, clip):
    model = ChatSmartSight(base_url=serve(engine), cache=InMemoryCache())
    question = [HumanMessage([{"type": "video", "url": str(clip)}, "Why?"])]
    model.invoke(question)
    engine.options.min_confidence = 1
    # The same address now leads to a server that was started with a gate.
    model.get_engine()._connection = RemoteEngine(serve(engine))._connection
    with pytest.raises(LowConfidenceError):
        model.invoke(question)


def test_a_frameworks_copy_keeps_the_servers_defaults(serve, engine, clip):
    model = ChatSmartSight(base_url=serve(engine), num_candidates=2)
    question = [HumanMessage([{"type": "video", "url": str(clip)}, "Why?"])]
    wanted = engine.ask(clip, "Why?", num_candidates=2).metadata()
    for each in (model, ChatSmartSight(**model.model_dump())):
        assert each.invoke(question).response_metadata["smartsight"] == wanted


def test_a_key_with_a_line_end_works_and_a_closed_engine_says_so(serve, engine):
    with RemoteEngine(serve(engine, api_key="sesame"), api_key="sesame\n") as remote:
        assert remote.tokenize("a") == engine.tokenize("a")
    with pytest.raises(InputError, match="closed"):
        remote.tokenize("a")
