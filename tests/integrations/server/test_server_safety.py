"""Who may use the server, what it reads, and its limits."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from smartsight import CancelledError
from smartsight_integrations.cli import main


def verify(address, video, **more):
    return httpx2.post(f"{address}/v1/verify", json={"video": video, "claim": "It moves."} | more)


def upload(address, content):
    return httpx2.post(f"{address}/v1/files", files={"file": ("clip.avi", content)})


@pytest.fixture
def stuck(engine, monkeypatch):
    """`verify` waits until it is cancelled or let go."""
    began, stopped, go = threading.Semaphore(0), threading.Event(), threading.Event()
    real = engine.verify

    def waiting(video, claim, cancel, **options):
        began.release()
        while not go.is_set():
            if cancel.wait(0.01):
                stopped.set()
                raise CancelledError("The call was cancelled.")
        return real(video, claim, **options)

    monkeypatch.setattr(engine, "verify", waiting)
    yield began, stopped, go
    go.set()


def test_no_path_is_read_without_a_media_root(serve, engine, clip):
    address = serve(engine)
    for path in (str(clip), clip.as_uri(), clip.name):
        assert "has no --media-root" in verify(address, path).json()["error"]["message"]
    content = [{"type": "image_url", "image_url": {"url": str(clip)}}]
    body = {"messages": [{"role": "user", "content": content}]}
    assert "--media-root" in httpx2.post(f"{address}/v1/chat/completions", json=body).text


def test_only_paths_under_the_media_root_are_read(serve, engine, clip, tmp_path):
    (tmp_path / "in.avi").write_bytes(clip.read_bytes())
    (tmp_path / "link.avi").symlink_to(clip)
    engine.options.media_root = str(tmp_path)
    address = serve(engine)
    for path in (
        "in.avi",
        str(tmp_path / "in.avi"),
        upload(address, clip.read_bytes()).json()["id"],
    ):
        assert verify(address, path).status_code == 200
    for path in ("link.avi", str(clip), os.path.relpath(clip, tmp_path)):
        assert "outside media_root" in verify(address, path).text
    assert "video 'none.avi': No such file" in verify(address, "none.avi").text


def test_a_private_url_is_not_fetched(serve, engine, server):
    response = verify(serve(engine), f"http://127.0.0.1:{server.server_port}/clip.avi")
    assert (response.status_code, server.requests) == (400, [])


def test_the_host_the_origin_and_the_key_are_checked(serve, engine):
    address = serve(engine, api_key="sesame", allowed_hosts=["Video.example"])
    key = {"Authorization": "Bearer sesame"}

    def status(headers, path="/v1/models"):
        return httpx2.get(address + path, headers=headers).status_code

    assert status(key) == status(key | {"Origin": address}) == status({}, "/health") == 200
    assert status(key | {"Host": "video.example:8000"}) == 200
    assert status({}) == status({"Authorization": "Bearer sesam"}) == status({}, "/metrics") == 401
    assert status(key | {"Host": "other.example"}) == 403
    assert (
        status(key | {"Origin": "http://other.example"}) == status(key | {"Origin": "null"}) == 403
    )


def test_another_address_needs_a_key(capsys, monkeypatch):
    monkeypatch.delenv("SMARTSIGHT_API_KEY", raising=False)
    assert main(["serve", "--host", "0.0.0.0"]) == 1
    assert "set SMARTSIGHT_API_KEY" in capsys.readouterr().err


def test_bodies_and_uploads_are_bounded(serve, engine):
    address = serve(engine, max_body_bytes=1000, max_upload_bytes=5000)
    chunks = (b" " * 600 for _ in range(3))
    as_json = {"Content-Type": "application/json"}
    assert verify(address, "x" * 1000).status_code == 413
    assert httpx2.post(f"{address}/v1/verify", content=chunks, headers=as_json).status_code == 413
    statuses = [upload(address, bytes(size)).status_code for size in (5000, 5001, 20_000)]
    assert statuses == [200, 413, 413]


def test_a_body_that_stalls_gives_up_its_place(serve, engine, monkeypatch):
    monkeypatch.setattr("smartsight_integrations.server.guard._SILENCE_S", 0.1)
    port = int(serve(engine).rpartition(":")[2])
    with socket.create_connection(("127.0.0.1", port), timeout=30) as sender:
        sender.sendall(b"POST /v1/verify HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert sender.recv(12) == b"HTTP/1.1 408"


def test_uploads_expire_and_make_room(serve, engine):
    def is_kept(address, file_id):
        return httpx2.get(f"{address}/v1/files/{file_id}").is_success

    address = serve(engine, max_stored_bytes=250)
    ids = [upload(address, bytes([n]) * 100).json()["id"] for n in range(3)]
    assert [is_kept(address, file_id) for file_id in ids] == [False, True, True]
    address = serve(engine, upload_lifetime_s=0.05)
    file_id = upload(address, b"x").json()["id"]
    time.sleep(0.1)
    assert not is_kept(address, file_id)


def test_a_full_queue_is_a_429_and_not_ready(serve, engine, clip, stuck):
    began, _, go = stuck
    address = serve(engine, max_requests=1)
    file_id = upload(address, clip.read_bytes()).json()["id"]
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(verify, address, file_id)
        assert began.acquire(timeout=30)
        assert verify(address, file_id).status_code == 429
        assert httpx2.get(f"{address}/ready").status_code == 503
        go.set()
        assert first.result().status_code == 200
    metrics = httpx2.get(f"{address}/metrics").text
    assert 'smartsight_requests_total{route="none",status="429"} 1.0' in metrics
    assert 'smartsight_answers_total{accepted="none"} 1.0' in metrics


def test_a_client_that_goes_away_cancels_its_work(serve, engine, clip, stuck):
    address = serve(engine)
    body = {"video": upload(address, clip.read_bytes()).json()["id"], "claim": "It moves."}
    with pytest.raises(httpx2.ReadTimeout):
        httpx2.post(f"{address}/v1/verify", json=body, timeout=0.5)
    assert stuck[1].wait(30)


def test_a_failure_logs_no_prompt(serve, engine, clip, monkeypatch, caplog):
    def failing(_, claim, **__):
        raise KeyError(claim)

    monkeypatch.setattr(engine, "verify", failing)
    address = serve(engine)
    response = verify(address, upload(address, clip.read_bytes()).json()["id"])
    assert (response.status_code, "KeyError" in caplog.text) == (500, True)
    assert "It moves" not in caplog.text + response.text


def test_sigterm_finishes_what_is_running(checkpoints, clip):
    flags = (
        f"serve --port 0 --model {checkpoints['qwen']} --media-root {clip.parent} --num-frames 2"
    )
    command = [sys.executable, "-m", "smartsight_integrations.cli", *flags.split()]
    environment = os.environ | {"SMARTSIGHT_API_KEY": "sesame"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    content = [{"type": "video_url", "video_url": clip.name}, {"type": "text", "text": "Walrus?"}]
    body = {"messages": [{"role": "user", "content": content}], "selection": "tac"}
    body |= {"min_new_tokens": 200, "evidence": "even"}
    headers = {"Authorization": "Bearer sesame", "Accept": "application/x-ndjson"}
    with subprocess.Popen(command, env=environment, **pipes) as process:
        try:
            address = next(line for line in process.stdout if "Listening at" in line).split()[-1]
            url = f"{address}/v1/chat/completions"
            with httpx2.stream("POST", url, json=body, headers=headers, timeout=120) as response:
                lines = response.iter_lines()
                next(lines)
                process.send_signal(signal.SIGTERM)
                *_, last = lines
            log = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert last.startswith('{"result"')
    assert "POST /v1/chat/completions" in log
    assert "Walrus" not in log
    assert "sesame" not in log


def test_requests_made_from_the_schema_cause_no_server_error(serve, engine):
    engine.options.max_download_bytes = 0  # so that no URL that is made up is ever contacted
    engine.options.timeout_s = 5
    schema = schemathesis.openapi.from_url(f"{serve(engine)}/openapi.json")
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) == 15
    for operation in operations:

        @settings(
            max_examples=15,
            derandomize=True,
            deadline=None,
            database=None,
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(operation.as_strategy(mode) for mode in schemathesis.GenerationMode))
        def check(case):
            case.call_and_validate(checks=[not_a_server_error, response_schema_conformance])

        check()
