"""URLs, against a server of the test's own. The address rule is tested as a pure function."""

import base64
import logging
import ssl
import tempfile
import threading
import traceback
from threading import Event

import pytest
import trustme
from langchain_core.messages import HumanMessage
from llama_index.core.llms import ChatMessage, TextBlock, VideoBlock

from helpers import clips
from helpers.checks import digest_of
from helpers.server import serving
from smartsight import CancelledError, Video, VideoError
from smartsight.base.control import Control
from smartsight.jobs.engines import LazyEngine
from smartsight.jobs.evaluation.asking import Plan, ask
from smartsight.jobs.evaluation.items import Item
from smartsight.media import spool
from smartsight.media.url import is_public
from smartsight.options import Access
from smartsight_integrations.langchain import ChatSmartSight
from smartsight_integrations.llama_index import SmartSightLLM

LOOPBACK = {"private_hosts": "127.0.0.1"}
NOT_PUBLIC = """0.0.0.0 127.0.0.1 127.9.9.9 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254
100.64.0.1 192.0.0.192 198.18.0.1 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254
fec0::1 ff0e::1 ::ffff:127.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:7f00:1:: 2001:db8::1""".split()


def fetch(url, **access):
    return digest_of(Video(url).fetched(Access.parse(LOOPBACK | access)).sample(3))


def redirect(to):
    return 302, {"Location": to}, b""


@pytest.fixture
def served(server, clip):
    server.routes["/clip"] = clip.read_bytes()
    return server


def test_which_addresses_are_public():
    assert list(filter(is_public, NOT_PUBLIC)) == []
    public = "93.184.216.34", "172.32.0.1", "2606:2800:220::1", "::ffff:1.1.1.1", "64:ff9b::101:101"
    assert all(map(is_public, public))


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "127.1"])
def test_a_private_address_is_refused_before_any_request(served, engine, host):
    url = f"http://{host}:{served.server_port}/clip"
    for call in (lambda: Video(url).sample(2), lambda: engine.ask(url, "What?")):
        with pytest.raises(VideoError, match="not a public address; add it to private_hosts"):
            call()
    assert served.requests == []


def test_every_redirect_is_checked(served, clip):
    served.routes["/near"] = redirect("clip")
    served.routes["/far"] = redirect(f"http://localhost:{served.server_port}/clip")
    with pytest.raises(VideoError, match="localhost is not a public address"):
        fetch(f"{served.url}/far")
    assert [path for path, _ in served.requests] == ["/far"]
    assert fetch(f"{served.url}/near") == digest_of(Video(clip).sample(3))


def test_a_login_goes_to_its_own_origin_only(served):
    with serving() as other:
        other.routes["/caf%C3%A9%20clip"] = served.routes["/clip"]
        served.routes["/moved"] = redirect(f"{other.url}/caf%C3%A9 clip")
        fetch(served.url.replace("//", "//ann:p%40ss@") + "/moved")
    assert (
        served.requests[0][1]["Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
    )
    assert "Authorization" not in other.requests[0][1]


def test_https_needs_a_trusted_certificate_for_the_host(clip, monkeypatch):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with serving(tls) as server, authority.cert_pem.tempfile() as certificate:
        server.routes["/clip"] = clip.read_bytes()
        with pytest.raises(VideoError, match="certificate"):
            fetch(f"{server.url}/clip")
        monkeypatch.setenv("SSL_CERT_FILE", certificate)
        assert fetch(f"{server.url}/clip") == digest_of(Video(clip).sample(3))
        with pytest.raises(VideoError, match="mismatch"):
            fetch(f"https://localhost:{server.server_port}/clip", private_hosts="localhost")


def endless(handler):
    handler.begin(200, {})
    while True:
        handler.wfile.write(bytes(2**16))


def dribbled_headers(handler):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\nSlow: ")
    while not threading.Event().wait(0.02):
        handler.wfile.write(b"a")


@pytest.mark.parametrize(
    ("route", "access", "cause"),
    [
        ((403, {}, b""), {}, "status 403"),
        (b"<html>Log in</html>", {}, "not a video"),
        (redirect("/secret"), {}, "more than 10 times"),
        (redirect("ftp://127.0.0.1/secret"), {}, "to a ftp: URL"),
        (redirect("file:///secret.mp4"), {}, "valid host"),
        ((200, {"Content-Length": 99}, b"short"), {}, "ended 94 bytes early"),
        ((200, {"Content-Length": 2**40}, b""), {}, "past max_download_bytes"),
        (endless, {"max_download_bytes": 2**21}, "larger than the limit of 2,097,152"),
        (b"video", {"max_download_bytes": 0}, "forbids downloads"),
        (dribbled_headers, {"download_timeout_s": 0.3}, "longer than download_timeout_s=0.3"),
        (lambda handler: handler.wfile.write(b"secret\r\n"), {}, "BadStatusLine"),
    ],
)
def test_a_failure_names_its_cause_and_no_credential(server, caplog, route, access, cause):
    caplog.set_level(logging.DEBUG)
    server.otherwise = route
    url = server.url.replace("//", "//secret:secret@") + "/secret?key=secret"
    with pytest.raises(VideoError, match=f"at {server.url}: .*{cause}") as caught:
        fetch(url, **access)
    assert "secret" not in "".join(traceback.format_exception(caught.value)) + caplog.text


def test_a_stalled_download_can_be_cancelled(server):
    cancel = threading.Event()
    server.otherwise = lambda handler: cancel.set() or dribbled_headers(handler)
    with pytest.raises(CancelledError):
        Video(server.url).fetched(Access.parse(LOOPBACK), Control(cancel))


def test_a_call_downloads_once_and_leaves_nothing(served, engine, clip, monkeypatch):
    real, files = tempfile.TemporaryFile, []
    monkeypatch.setattr(spool.tempfile, "TemporaryFile", lambda: files.append(real()) or files[-1])
    turns = [clips.turn(f"{served.url}/clip?key=secret", question) for question in ("A?", "B?")]
    gate = {"min_confidence": 1, "max_attempts": 2, "on_low_confidence": "flag"}
    answer, _ = engine.chat_many(turns, **gate, **LOOPBACK)
    assert answer.metadata() == engine.ask(clip, "A?", **gate).metadata()
    assert (len(served.requests), [file.closed for file in files]) == (1, [True])
    assert "secret" not in repr(turns) + answer.to_html() + answer.model_dump_json()


def test_adapters_download_under_their_own_settings(served, engine, clip):
    url, wanted = f"{served.url}/clip", engine.ask(clip, "What?").text
    message = HumanMessage([{"type": "video", "url": url}, "What?"])
    assert ChatSmartSight(engine=engine, **LOOPBACK).invoke([message]).text == wanted
    message = ChatMessage(blocks=[VideoBlock(url=url), TextBlock(text="What?")])
    assert SmartSightLLM(engine=engine, **LOOPBACK).chat([message]).raw.text == wanted
    with pytest.raises(VideoError, match="not a public address"):
        SmartSightLLM(engine=engine).chat([message])


def test_a_saved_record_holds_no_credential(served, engine):
    engine.options.private_hosts = ("127.0.0.1",)
    item = Item(id="1", video=f"{served.url}/clip?key=secret", claim="A ball rolls.", answer=True)
    saved = ask(LazyEngine(engine), Video(item.video), item, Event(), Plan(compare=False))
    assert served.url in saved.clip
    assert "secret" not in saved.model_dump_json()
