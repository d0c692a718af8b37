"""Live feeds from real servers on the loopback interface, pipes and replayed files."""

import errno
import gc
import logging
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import traceback
from contextlib import ExitStack, closing, contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, pairwise
from pathlib import Path
from urllib.parse import quote

import av
import cv2
import numpy as np
import pytest

import rtsp
from footage import noise, write_video
from masktrail import InputError
from masktrail.sources.live.address import Url
from masktrail.sources.live.network import explain
from masktrail.sources.live.select import open_feed
from masktrail.sources.live.settings import FeedSettings
from masktrail.sources.select import open_source
from rtsp import PATIENCE, Publisher, Server, wait_until

SECRET = "~Z"  # in every stretch of a password; URLs don't escape it, and no random path has it
PASSWORD = SECRET.join(["", *"@/#?% ", ""])  # mediamtx takes no colon
LOGIN = f"me:{quote(PASSWORD, safe='')}"
RATE = 50
needs_server = pytest.mark.skipif(not rtsp.has_mediamtx(), reason=rtsp.MISSING)


def write_clip(
    path, codec="libx264", size=(96, 128), rate=RATE, keyframe_every=10, b_frames=0, pixel_aspect=1
):
    """20 frames of noise, so that each takes several RTP packets."""
    options = {"g": str(keyframe_every), "bf": str(b_frames), "preset": "superfast", "crf": "20"}
    options["x265-params"] = "log-level=none:pools=none:open-gop=0"
    layout = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, rate, options | {"huffman": "default"}, pix_fmt=layout)
        stream.codec_context.height, stream.codec_context.width = size
        stream.codec_context.sample_aspect_ratio = Fraction(pixel_aspect)
        for image in noise(20, *size):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())
    return path


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clips") / "clip.mp4")


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, ("me", PASSWORD)) as running:
        yield running


@pytest.fixture
def feeds(caplog, monkeypatch):
    """Opens feeds, closes them after the test, and checks that no password was logged."""
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("no_proxy", "*")
    with ExitStack() as stack:

        def open_one(source, patient=False, **settings):
            chosen = FeedSettings(**{"frozen_after": PATIENCE} | settings)
            feed = open_feed(source, chosen, name="cam", patient=patient)
            return stack.enter_context(closing(feed))

        yield open_one
    assert not any(SECRET in record.getMessage() for record in caplog.get_records("call"))


def take(feed, number=1):
    return [wait_until(lambda: feed.take(1)) for _ in range(number)]


def take_all(feed):
    frames = []
    while feed.status.state != "ended":
        frames += filter(None, [feed.take(1)])
    return frames


def is_among(frames, path):
    images = {frame.image.tobytes() for frame in open_source(path)}
    return all(frame.image.tobytes() in images for frame in frames)


def refusal_of(feed):
    with pytest.raises(InputError) as refusal:
        feed.take(PATIENCE)
    assert feed.status.state == "ended"
    assert SECRET not in "".join(traceback.format_exception(refusal.value))
    return str(refusal.value)


@needs_server
@pytest.mark.parametrize(
    ("encoding", "settings"),
    [
        ({}, {}),
        ({}, {"transport": "udp"}),
        ({"b_frames": 2}, {"decode_threads": 2}),
        ({}, {"low_latency": False}),
        ({"codec": "libx265"}, {}),
        ({"codec": "libx265"}, {"transport": "udp"}),
        ({"codec": "mpeg4"}, {}),
    ],
)
def test_rtsp_gives_the_senders_frames_and_stamps(tmp_path, server, feeds, encoding, settings):
    path = write_clip(tmp_path / "a.mp4", **encoding)
    with Publisher(path, server.url()):
        feed = feeds(server.url(login=f"me:{PASSWORD}"), **settings)
        frames = take(feed, 25)
    assert is_among(frames, path)
    steps = np.diff([frame.time for frame in frames]) / np.diff([frame.index for frame in frames])
    assert np.median(steps) == pytest.approx(1 / RATE)
    assert frames[-1].utc == pytest.approx(
        time.time() - time.monotonic() + frames[-1].arrived, abs=5
    )


@needs_server
def test_a_slow_consumer_gets_the_newest_frame_and_the_rest_count_as_dropped(server, feeds, clip):
    with Publisher(clip, server.url()):
        feed = feeds(server.url(login=LOGIN))
        wait_until(lambda: feed.status.received >= 12)
        (frame,) = take(feed)
        assert 11 <= frame.index <= feed.status.dropped
        assert feed.status.frame_rate > 0


@needs_server
def test_it_returns_after_a_restart_with_the_real_gap_and_a_new_size(
    tmp_path, server, feeds, clip, caplog
):
    with Publisher(clip, server.url()):
        feed = feeds(server.url(login=LOGIN))
        take(feed)
        server.stop()
    wait_until(lambda: "refused the connection" in (feed.status.problem or ""))
    assert feed.status.state == "reconnecting"
    time.sleep(0.5)
    server.start()
    with Publisher(write_clip(tmp_path / "b.mp4", "libx265", (64, 80)), server.url()):
        after = wait_until(lambda: (frame := feed.take(1)) and len(frame.image) == 64 and frame)
        assert (feed.status.state, feed.status.problem, feed.status.reconnects) == ("live", None, 1)
    assert after.time > 0.5
    assert caplog.text.count("refused the connection") == caplog.text.count("live again") == 1


@needs_server
def test_a_frozen_stream_is_reported_and_goes_on(server, feeds, clip, caplog):
    with Publisher(clip, server.url()) as publisher:
        feed = feeds(server.url(login=LOGIN), frozen_after=0.3, timeout=PATIENCE)
        take(feed)
        publisher.paused.set()
        wait_until(lambda: "cam: frozen: no frame for 0.3 s" in caplog.text)
        wait_until(lambda: feed.status.state == "frozen")
        publisher.paused.clear()
        wait_until(lambda: feed.status.state == "live")
        assert feed.status.reconnects == 0


@needs_server
def test_a_connection_that_stays_silent_is_replaced(server, feeds, clip):
    with Publisher(clip, server.url()):
        feed = feeds(server.url(login=LOGIN), patient=True, frozen_after=0.3, timeout=0.7)
        take(feed)
        server.freeze()
        wait_until(lambda: "timed out" in (feed.status.problem or ""))
        server.freeze(False)
        wait_until(lambda: feed.status.state == "live" and feed.status.reconnects)


@needs_server
def test_a_keyframe_may_take_longer_than_the_time_out(tmp_path, server, feeds):
    sent = []
    with Publisher(
        write_clip(tmp_path / "a.mp4", rate=8, keyframe_every=20), server.url(), sent.append
    ):
        wait_until(lambda: sent[1:])
        feed = feeds(server.url(login=LOGIN), patient=True, frozen_after=0.75, timeout=0.75)
        assert is_among(take(feed), tmp_path / "a.mp4")


@needs_server
def test_damaged_packets_are_counted_and_passed_over(server, feeds, clip):
    spoiling = threading.Event()

    def spoil(number, content):
        if not (spoiling.is_set() and number % 3 == 1):
            return content
        return content[:5] + np.random.default_rng(number).bytes(len(content) - 5)

    with Publisher(clip, server.url(), alter=spoil):
        feed = feeds(server.url(login=LOGIN))
        take(feed, 15)
        spoiling.set()
        wait_until(lambda: feed.status.damaged >= 3)
        spoiling.clear()
        wait_until(lambda: is_among(take(feed), clip))
        assert feed.status.reconnects == 0


@needs_server
def test_each_fault_at_the_start_has_its_own_message(server, feeds, clip):
    with Publisher(clip, server.url()):
        attempts = {
            f"{server.url()} refused the user or password": feeds(server.url(login=LOGIN + "x")),
            "needs a user and a password": feeds(server.url()),
            "check the path": feeds(server.url(f"other?token={SECRET}", LOGIN)),
            "too long": feeds(server.url(login="me:" + f"{SECRET}/" * 40)),
            "not supported, only rtsp": feeds(server.url(login=LOGIN).replace("rtsp", "rtps")),
            "expected a URL like": feeds(f"rtsp://me:{SECRET}"),
        }
        for message, feed in attempts.items():
            assert message in refusal_of(feed)
    server.freeze()
    assert "timed out" in refusal_of(feeds(server.url(login=LOGIN), frozen_after=0.1, timeout=0.1))
    server.stop()
    assert "refused the connection" in refusal_of(feeds(server.url(login=LOGIN)))


@needs_server
def test_a_stream_tells_the_shape_of_its_pixels(tmp_path, server, feeds, clip):
    wide = write_clip(tmp_path / "wide.mp4", pixel_aspect=2)
    with Publisher(wide, server.url()):
        assert take(feeds(server.url(login=LOGIN)))[0].pixel_aspect == 2
    assert take(feeds(wide, replay=True))[0].pixel_aspect == 2
    assert take(feeds(clip, replay=True))[0].pixel_aspect == 1


@needs_server
def test_a_stream_of_sound_is_refused(tmp_path, server, feeds):
    with av.open(tmp_path / "a.mov", "w") as container:
        stream = container.add_stream("pcm_alaw", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), layout="mono")
        silence.rate = 8000
        container.mux(stream.encode(silence))
    with Publisher(tmp_path / "a.mov", server.url()):
        assert "holds no video" in refusal_of(feeds(server.url(login=LOGIN)))


def test_an_unknown_host_is_told_from_other_failures(monkeypatch):
    def fail(*_):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    error = av.error.OSError(errno.EIO, "I/O error")  # what FFmpeg makes of a failed look-up
    assert "no such host" in str(explain(error, Url.parse("rtsp://cam.invalid"), FeedSettings()))


@needs_server
def test_a_patient_feed_waits_for_its_camera_and_says_so_once(server, feeds, clip, caplog):
    feed = feeds(server.url(login=LOGIN), patient=True)
    wait_until(lambda: feed.status.problem)
    assert feed.take(0.5) is None
    assert feed.status.state == "connecting"
    with Publisher(clip, server.url()):
        assert take(feed)
    assert caplog.text.count(": connecting: ") == 1


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    """A key, and a certificate that it has signed itself."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=cam -keyout key -out certificate"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(request.split(), cwd=folder, check=True, capture_output=True)
    return folder / "key", folder / "certificate"


@needs_server
def test_rtsps_trusts_only_what_it_is_told_to(tmp_path, feeds, clip, tls):
    with Server(tmp_path, tls=tls) as server, Publisher(clip, server.url()):
        url = f"rtsps://127.0.0.1:{server.tls_port}/cam"
        assert "set feed.ca_file" in refusal_of(feeds(url))
        assert is_among(take(feeds(url, ca_file=tls[1]), 2), clip)
        assert is_among(take(feeds(url, verify_tls=False, transport="udp"), 2), clip)


@needs_server
def test_ffmpegs_own_log_does_not_get_the_password(server, feeds, clip, caplog):
    caplog.set_level(1, "libav")
    with Publisher(clip, server.url()):
        av.logging.set_level(av.logging.TRACE)
        try:
            refusal_of(feeds(server.url(f"other?token={SECRET}", LOGIN)))
        finally:
            av.logging.set_level(None)
    assert "404" in caplog.text
    assert "token" not in caplog.text
    assert "Authorization" not in caplog.text
    caplog.clear()  # the publisher's lines


@contextmanager
def web_server(answer, tls=None):
    """`answer` gets each request's handler."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                answer(self)

        def begin(self, status=200, **headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name.replace("_", "-"), value)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(tls[1], tls[0])
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/video"
        finally:  # or its thread would go on polling a descriptor that later tests reuse
            server.shutdown()


def mjpeg_camera(sizes, interval):
    def answer(request):
        request.begin(Content_Type="multipart/x-mixed-replace; boundary=frame")
        for size in sizes:
            jpeg = cv2.imencode(".jpg", noise(1, *size)[0])[1].tobytes()
            head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            request.wfile.write(head + jpeg + b"\r\n")
            time.sleep(interval)

    return answer


def test_mjpeg_is_timed_by_arrival_and_may_change_its_size(feeds):
    with web_server(mjpeg_camera([(48, 64), (96, 80)] * 2, 0.1)) as url:
        feed = feeds(url)
        frames = take(feed, 2)
        while len({frame.image.shape for frame in frames}) < 2 or not feed.status.reconnects:
            frames += take(feed)
    assert {frame.image.shape for frame in frames} == {(48, 64, 3), (96, 80, 3)}
    offsets = [frame.arrived - frame.time for frame in frames]
    assert offsets == pytest.approx([offsets[0]] * len(frames), abs=0.01)


def test_https_trusts_only_what_it_is_told_to(feeds, tls):
    with web_server(mjpeg_camera([(48, 64)] * 3, 0.01), tls) as url:
        assert "set feed.ca_file" in refusal_of(feeds(url))
        assert take(feeds(url, ca_file=tls[1]))[0].image.shape == (48, 64, 3)


def test_reconnects_leave_no_threads_and_no_open_files(feeds):
    def open_files():
        return len(list(Path("/dev/fd").iterdir()))

    gc.collect()
    threads, files = set(threading.enumerate()), open_files()
    with web_server(mjpeg_camera([(48, 64)], 0)) as url:
        feed = feeds(url)
        wait_until(lambda: feed.status.reconnects >= 20)
        feed.close()
    wait_until(lambda: set(threading.enumerate()) <= threads and open_files() <= files)


@pytest.mark.parametrize(("ending", "sized"), [(".mp4", True), (".ts", True), (".mkv", False)])
def test_a_file_on_the_web_plays_at_its_own_rate_and_ends(tmp_path, feeds, ending, sized):
    content = write_video(tmp_path / f"a{ending}", noise(10), rate=RATE).read_bytes()

    def answer(request):
        request.begin(**{"Content_Length": len(content)} if sized else {})
        request.wfile.write(content)

    with web_server(answer) as url:
        started = time.monotonic()
        feed = feeds(url)
        last = take_all(feed)[-1]
        assert (last.index, last.time) == (9, pytest.approx(9 / RATE))
        assert last.arrived - started >= 9 / RATE
        assert feed.status.problem is None
        looping = feeds(url, loop=True)
        wait_until(lambda: looping.status.received > 10)


def test_a_web_page_is_no_video_and_a_refused_password_is_not_hammered(feeds):
    def page(request):
        request.begin(Content_Type="text/html")
        request.wfile.write(b"<html>Welcome</html>")

    with web_server(page) as url:
        assert "holds no video" in refusal_of(feeds(url))

    def refuse(request):
        if "Authorization" in request.headers:
            attempts.append(time.monotonic())
        request.begin(401, WWW_Authenticate='Basic realm="cam"')

    attempts = []
    with web_server(refuse) as url:
        feed = feeds(url.replace("//", f"//{LOGIN}@"), patient=True)
        assert "refused the user or password" in wait_until(lambda: feed.status.problem)
        feed.take(0.5)
    assert all(later - earlier > 10 for earlier, later in pairwise(attempts))


def test_a_replay_starts_when_asked_keeps_its_times_and_ends(tmp_path, feeds):
    times = [0, 0.02, 0.1, 0.11, 0.3]
    path = write_video(tmp_path / "a.mp4", noise(5), times)
    feed = feeds(path, replay=True)
    time.sleep(0.1)
    started = time.monotonic()
    assert feed.status.received == 0
    frames = take_all(feed)
    assert [frame.time for frame in frames] == pytest.approx([times[f.index] for f in frames])
    assert all(frame.arrived - started >= frame.time for frame in frames)
    assert (frames[-1].index, feed.status.dropped) == (4, 5 - len(frames))
    assert is_among(frames, path)
    assert feed.take(PATIENCE) is None


def test_a_looped_replay_keeps_its_pace(tmp_path, feeds):
    feed = feeds(write_video(tmp_path / "a.mp4", noise(3), rate=RATE), replay=True, loop=True)
    frames = take(feed, 8)
    assert [frame.time for frame in frames] == pytest.approx([f.index / RATE for f in frames])


def test_missing_files_cameras_and_decoders_are_named(tmp_path, feeds):
    assert "does not exist" in refusal_of(feeds(tmp_path / "missing.mp4", replay=True))
    assert "there is no camera '/dev/video999'" in refusal_of(feeds("/dev/video999"))
    with web_server(mjpeg_camera([(48, 64)], 0)) as url:
        assert "this build of PyAV offers" in refusal_of(feeds(url, hardware="abacus"))
        assert "this build of PyAV" in refusal_of(feeds(url, hardware="drm"))


def test_close_wakes_a_waiting_consumer(feeds):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        feed = feeds(f"rtsp://127.0.0.1:{mute.getsockname()[1]}/cam", timeout=3600)
        threading.Timer(0.1, feed.close).start()
        assert feed.take(3600) is None
        assert feed.status.state == "ended"


READ_STANDARD_INPUT = """
import sys
from masktrail.sources.live.select import FeedSettings, open_feed
feed = open_feed("-", FeedSettings(), name="stdin")
while feed.status.state != "ended":
    if frame := feed.take(1):
        print(frame.index, *frame.image.shape, flush=True)
        if sys.argv[1:]:
            break
"""


def read_standard_input(*arguments, stdin=subprocess.PIPE):
    command = [sys.executable, "-c", READ_STANDARD_INPUT, *arguments]
    return subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def test_standard_input_is_read_to_its_end(tmp_path, clip):
    with read_standard_input() as piped, clip.open("rb") as file:
        content = write_video(tmp_path / "a.ts", noise(7)).read_bytes()
        assert piped.communicate(content)[0].splitlines()[-1] == b"6 48 64 3"
        with read_standard_input(stdin=file) as redirected:
            assert redirected.communicate()[0].splitlines()[-1] == b"19 96 128 3"
    with read_standard_input() as piped:
        assert b"can't read standard input as a video" in piped.communicate(b"words" * 99)[0]


@pytest.mark.parametrize("flowing", [False, True])
def test_python_exits_cleanly_while_a_feed_waits_or_decodes(flowing):
    with suppress(BrokenPipeError), read_standard_input("only the first frame") as process:
        process.stdin.write(b"YUV4MPEG2 W64 H48 F25:1 C420\n")
        for _ in count() if flowing else range(3):
            process.stdin.write(b"FRAME\n" + bytes(64 * 48 * 3 // 2))
            process.stdin.flush()
        process.wait(PATIENCE)
    assert process.wait() == 0
