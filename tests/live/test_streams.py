"""Real servers on loopback: reconnecting, passwords, and the URL rules."""

import io
import subprocess
import threading
import time
import traceback
from contextlib import ExitStack, closing
from http.server import SimpleHTTPRequestHandler

import pytest
from PIL import Image

from helpers import cameras, clips, long_clips
from helpers.long_clips import FLASH
from smartsight import VideoError
from smartsight.base.control import Control
from smartsight.live.feed import Break, Tick, feed_for
from smartsight.live.streams import address_of
from smartsight.options import Access
from smartsight_integrations.cli import main

LOCAL = Access(private_hosts="127.0.0.1")


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    """Eight seconds with a flash in them, and a keyframe every second."""
    if not cameras.are_installed():
        pytest.skip("needs ffmpeg and mediamtx")
    folder = tmp_path_factory.mktemp("footage")
    plain = clips.write(folder / "room.avi", long_clips.room(8, [3]).repeat(3, 1).repeat(3, 2))
    encoding = "-r", "10", "-c:v", "libx264", "-g", "10", "-bf", "0", "-pix_fmt", "yuv420p"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", plain, *encoding, folder / "room.mp4"], check=True
    )
    return folder / "room.mp4"


def items_of(source, access=LOCAL):
    return closing(feed_for(source, access, Control(timeout_s=120)).items())


def following(items, kind):
    return next(item for item in items if isinstance(item, kind))


@pytest.mark.parametrize("serving", [cameras.rtsp, cameras.hls])
def test_it_alerts_reports_a_stopped_server_and_connects_again(seeing, footage, tmp_path, serving):
    gaps, cancel = [], threading.Event()
    with ExitStack() as server:
        camera = server.enter_context(serving(footage, tmp_path))

        def start_again(gap):
            gaps.append(gap)
            if gap.reason == "lost" and gap.end_s is None:
                time.sleep(3)
                server.enter_context(serving(footage, tmp_path, port=camera.port))

        (limit := threading.Timer(120, cancel.set)).start()
        server.callback(limit.cancel)
        options = {"on_gap": start_again, "private_hosts": "127.0.0.1", "cancel": cancel}
        with closing(seeing.watch(camera.url, FLASH, **options)) as alerts:
            first = next(alerts)
            server.close()
            second = next(alert for alert in alerts if len(gaps) > 1)
    began, ended = [gap for gap in gaps if gap.reason == "lost"][:2]
    assert first.start_s < began.start_s < ended.end_s - 2
    assert ended.end_s <= second.start_s
    assert first.clock < second.clock


def test_a_password_is_sent_and_never_shown(footage, tmp_path, capfd):
    with cameras.rtsp(footage, tmp_path, password="hunter2") as camera:
        with items_of(camera.url) as items:
            assert following(items, Tick).picture.shape == (168, 168, 3)
        wrong = camera.url.replace("hunter2", "hunter3")
        with pytest.raises(VideoError, match="401") as error, items_of(wrong) as items:
            next(items)
    assert "hunter3" not in "".join([*traceback.format_exception(error.value), *capfd.readouterr()])


@pytest.mark.parametrize("password", ["p@127.0.0.1#w", "1/2", "p@127.0.0.1?x"])
def test_a_password_that_would_be_taken_for_the_host_is_refused(password):
    with pytest.raises(VideoError, match="Percent-encode"):
        address_of(f"rtsp://guard:{password}@127.0.0.1/hall")


def test_an_rtsp_redirect_is_not_followed(footage, tmp_path):
    with cameras.rtsp(footage, tmp_path) as camera:
        moved = camera.url.replace("hall", "moved")
        with pytest.raises(VideoError, match="it redirects"), items_of(moved) as items:
            next(items)


@pytest.mark.parametrize("scheme", ["rtsp", "http"])
def test_a_private_address_needs_leave(tmp_path, scheme):
    with cameras.files(tmp_path) as port:
        url = f"{scheme}://127.0.0.1:{port}/live"
        with pytest.raises(VideoError, match="not a public"), items_of(url, Access()) as items:
            next(items)


@pytest.mark.parametrize("segments", ["mpegts", "fmp4"])
def test_a_finished_playlist_is_a_recording(footage, tmp_path, segments):
    options = "-hls_time", "1", "-hls_playlist_type", "vod", "-hls_segment_type", segments
    names = "-master_pl_name", "master.m3u8", tmp_path / "all.m3u8"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", footage, "-c", "copy", *options, *names], check=True
    )
    with cameras.files(tmp_path) as port, items_of(f"http://127.0.0.1:{port}/master.m3u8") as items:
        assert [tick.time_s for tick in items] == pytest.approx([n / 5 for n in range(40)])


@pytest.mark.parametrize("elsewhere", ["another port", "a file"])
def test_a_typed_address_gives_no_leave_to_what_its_playlist_names(
    seeing, footage, tmp_path, capsys, elsewhere
):
    with cameras.files(tmp_path) as port, cameras.files(footage.parent) as other:
        is_file = elsewhere == "a file"
        target = footage.as_uri() if is_file else f"http://127.0.0.1:{other}/room.mp4"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXTINF:8,\n{target}\n#EXT-X-ENDLIST\n")
        url = f"http://127.0.0.1:{port}/a.m3u8"
        assert main(["watch", url, FLASH, "--model", seeing.model_name]) == 1
    assert ("not an http" if is_file else "not a public") in capsys.readouterr().err


class WithoutLength(SimpleHTTPRequestHandler):
    def send_header(self, keyword, value):
        if keyword != "Content-Length":
            super().send_header(keyword, value)


@pytest.mark.parametrize("handler", [SimpleHTTPRequestHandler, WithoutLength])
def test_a_file_on_the_web_is_a_recording(footage, tmp_path, handler):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", footage, "-c", "copy", tmp_path / "a.mkv"], check=True
    )
    with cameras.files(tmp_path, handler=handler) as port:
        feed = feed_for(f"http://127.0.0.1:{port}/a.mkv", LOCAL, Control(timeout_s=60))
        assert len(list(feed.items())) == 40


class MotionJpeg(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        for frame in long_clips.room(10):
            Image.fromarray(frame).save(file := io.BytesIO(), "JPEG")
            head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {file.tell()}\r\n\r\n"
            try:
                self.wfile.write(head.encode() + file.getvalue() + b"\r\n")
            except OSError:
                return
            time.sleep(0.1)


def test_motion_jpeg_takes_its_times_from_the_clock_and_its_end_is_a_loss(tmp_path):
    with (
        cameras.files(tmp_path, handler=MotionJpeg) as port,
        items_of(f"http://127.0.0.1:{port}/video") as items,
    ):
        assert following(items, Break).reason == "lost"
        assert following(items, Tick).time_s > 1
