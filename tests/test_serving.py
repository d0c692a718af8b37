"""The web server, over real sockets on this machine."""

import json
import logging
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import cv2
import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families

from channels import StubChannel, ask, block_at, picture_of
from footage import noise, result_of
from masktrail.errors import InputError
from masktrail.serving import app, gallery
from masktrail.serving.picture import Picture
from masktrail.serving.server import serve
from rtsp import wait_until

BOX = {"camera": "door", "box": [1, 2, 30, 40.5]}
EVERY_REQUEST = [
    ("/", None),
    ("/health", None),
    ("/metrics", None),
    ("/api/view", {"cameras": None}),
    ("/api/add", BOX),
    ("/api/remove", {"camera": "door", "id": 7}),
]


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("MASKTRAIL_TOKEN", raising=False)


@pytest.fixture
def door():
    return StubChannel()


@pytest.fixture
def url(door):
    with serve([door], "0") as server:
        yield server.url


@pytest.fixture
def painted(monkeypatch):
    """The frame number and the size of each picture that is made."""
    calls, make = [], Picture.of

    def note(result, side):
        calls.append((result.frame, side))
        return make(result, side)

    monkeypatch.setattr(Picture, "of", note)
    return calls


def statuses(url, headers=None):
    return {ask(url, path, body, headers).status for path, body in EVERY_REQUEST}


def connect(url):
    return socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)


def test_a_bare_port_is_loopback_and_needs_no_token(url):
    assert url == f"http://127.0.0.1:{urlsplit(url).port}/"
    assert statuses(url) == {200}
    assert statuses(url, {"Host": "localhost:9000"}) == {200}  # as through an SSH tunnel


@pytest.mark.parametrize(
    "address", ["", "http", "65536", "-1", ":8080", "localhost:", "::1:80", "http://localhost:80"]
)
def test_a_bad_address_is_refused(address):
    with pytest.raises(InputError, match=r"\[HOST:\]PORT"), serve([], address):
        pass


def test_a_busy_port_is_refused(url):
    port = urlsplit(url).port
    with pytest.raises(InputError, match=f"can't serve on {port}: .*in use"), serve([], f"{port}"):
        pass


def test_two_sources_with_one_name_are_refused():
    with pytest.raises(InputError, match="name of its own"), serve([StubChannel()] * 2, "0"):
        pass


def test_serving_leaves_the_process_as_it_was(door):
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        return handlers, list(logging.root.handlers), logging.root.level

    before, threads = state(), set(threading.enumerate())
    with serve([door], "0") as server:
        assert statuses(server.url) == {200}
        assert state() == before
    assert set(threading.enumerate()) <= threads
    with serve([door], str(urlsplit(server.url).port)) as again:
        assert again.url == server.url


def test_any_other_address_gets_a_token(door):
    with serve([door], "0.0.0.0:0") as server:
        [token] = parse_qs(urlsplit(server.url).query)["token"]
        url = server.browser_url
        assert len(token) >= 32
        for wrong in ("", "Bearer", f"Bearer {token[:-1]}", "Bearer é", f"Basic {token}"):
            assert statuses(url, {"Authorization": wrong}) == {401}
        assert door.commands == []
        assert statuses(url, {"Authorization": f"Bearer {token}", "Host": "jetson:80"}) == {200}
        assert ask(url, f"/?token={token}").status == 200


def test_the_users_own_token_is_required_and_never_shown(door, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_TOKEN", "sesame&1")
    with serve([door], "0") as server:
        assert "sesame" not in server.url + repr(server)
        assert statuses(server.url) == {401}
        assert statuses(server.url, {"Authorization": "Bearer sesame&1"}) == {200}
        assert ask(server.url, f"/?{urlsplit(server.browser_url).query}").status == 200
    with pytest.raises(InputError, match="printable ASCII"), serve([], "0", token="two words"):
        pass


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "http://other.example", "Connection": "Upgrade", "Upgrade": "websocket"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
    ids=str,
)
def test_other_sites_are_refused(url, door, headers):
    assert statuses(url, headers) == {403}
    assert door.commands == []


@pytest.mark.parametrize("path", ["/", "/health", "/nothing", "/page/..%2Fapp.py"])
def test_every_answer_forbids_framing_and_foreign_scripts(url, path):
    response = ask(url, path)
    assert response.status == (200 if path in ("/", "/health") else 404)
    policy = response.headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in policy and "script-src 'self';" in policy


def test_commands_reach_the_channel(url, door):
    assert json.loads(ask(url, "/api/add", BOX).data) == {"id": 8}
    assert json.loads(ask(url, "/api/remove", {"camera": "door", "id": 7}).data) == {"id": 7}
    assert door.commands == [[1, 2, 30, 40.5], 7]


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/api/add", b"{", 400, "Invalid JSON"),
        ("/api/add", b"[" * 50_000, 400, "Invalid JSON"),
        ("/api/add", {**BOX, "box": [1, 2, 3]}, 400, "box"),
        ("/api/add", {**BOX, "box": [1, 2, 3, float("nan")]}, 400, "finite"),
        ("/api/add", {"camera": "door"}, 400, "either a box or points"),
        ("/api/add", {**BOX, "points": [[1, 2]]}, 400, "either a box or points"),
        ("/api/add", {"camera": "door", "points": [["1", 2]]}, 400, "points"),
        ("/api/add", {**BOX, "camera": "roof"}, 404, "no camera is called 'roof'"),
        ("/api/add", {**BOX, "camera": "x" * 70_000}, 413, "65536"),
        ("/api/remove", {"camera": "door", "id": True}, 400, "id"),
        ("/api/remove", {"camera": "door", "id": 2**70}, 400, "id"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_commands_are_refused(url, door, path, body, status, message):
    response = ask(url, path, body)
    assert (response.status, door.commands) == (status, [])
    assert message in response.data.decode()


def test_a_command_must_be_sent_as_json(url):
    assert ask(url, "/api/add", BOX, {"Content-Type": "text/plain"}).status == 415


def test_a_command_that_gets_no_answer_is_withdrawn(url, door, monkeypatch):
    monkeypatch.setattr(app, "COMMAND_TIMEOUT", 0.05)
    door.answer = None
    assert ask(url, "/api/add", BOX).status == 503
    assert wait_until(door.future.cancelled)


def test_our_faults_are_logged_but_not_a_clients_garbage(url, door, caplog):
    with connect(url) as client:
        client.sendall(b"GET /?token=sesame \x01 HTTP/9\r\n\r\n")
        assert b" 400 " in client.recv(1000)
    assert caplog.text == ""
    door.answer = RuntimeError("a bug")
    assert ask(url, "/api/add", BOX).status == 500
    assert "a bug" in caplog.text


@pytest.mark.parametrize(
    ("states", "status", "verdict"),
    [
        (["live", "live"], 200, "ok"),
        (["live", "ended"], 200, "ok"),
        (["live", "reconnecting"], 200, "degraded"),
        (["frozen", "connecting"], 503, "down"),
    ],
)
def test_health_sums_up_and_names_each_state(states, status, verdict):
    with serve([StubChannel(f"{n}", state) for n, state in enumerate(states)], "0") as server:
        response = ask(server.url, "/health")
        alone = ask(server.url, "/health?camera=1")
    report = json.loads(response.data)
    assert (response.status, report["status"]) == (status, verdict)
    assert [camera["state"] for camera in report["cameras"]] == states
    assert alone.status == (200 if states[1] == "live" else 503)


def test_a_live_camera_without_fresh_results_is_unhealthy(url, door):
    door.result = block_at(utc=time.time() - 60)
    response = ask(url, "/health")
    assert response.status == 503
    assert json.loads(response.data)["cameras"][0]["state"] == "stalled"


def test_metrics_parse_whatever_the_cameras_are_called():
    name = 'a "b"\\\n{c} é'
    with serve([StubChannel(name), StubChannel("caf\udce9", "frozen")], "0") as server:
        text = ask(server.url, "/metrics").data.decode()
    values = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert values["masktrail_frames_dropped_total", name] == 3
    assert values["masktrail_objects", name] == 1
    assert values["masktrail_latency_seconds", name, "95"] == 0.048
    assert values["masktrail_state", "caf\\udce9", "frozen"] == 1
    assert values["masktrail_state", "caf\\udce9", "live"] == 0


@pytest.mark.parametrize(("side", "shape"), [(400, (270, 480, 3)), (5000, (720, 1280, 3))])
def test_pictures_shrink_but_shapes_keep_the_frames_pixels(url, door, side, shape):
    door.result = block_at(x=1500, size=(1080, 1920))
    picture = picture_of(url, side=side)
    assert cv2.imdecode(np.frombuffer(picture["jpeg"], np.uint8), cv2.IMREAD_COLOR).shape == shape
    assert picture["size"] == [1920, 1080]
    assert picture["objects"][0]["box"] == [1500, 80, 1560, 200]


@pytest.mark.parametrize("seed", range(5))
def test_outlines_follow_the_masks_holes_and_all(seed):
    blobs = cv2.GaussianBlur(np.random.default_rng(seed).random((240, 320)), (0, 0), 12)
    mask = blobs > np.quantile(blobs, 0.3)
    [shape] = Picture.of(result_of(mask.astype(np.int32)), 640).scene["objects"]
    polygons = [np.int32(points).reshape(-1, 2) for points in shape["outlines"]]
    drawn = cv2.fillPoly(np.zeros(mask.shape, np.uint8), polygons, 1) > 0
    assert (drawn & mask).sum() / (drawn | mask).sum() > 0.97


def test_detections_without_frames_are_shown_as_boxes(url, door):
    door.result = block_at(image=None, patches=None)
    picture = picture_of(url)
    assert (picture["jpeg"], picture["objects"][0]["box"]) == (b"", [40, 80, 100, 200])


def test_a_frame_is_encoded_once_for_all_viewers_and_only_for_them(painted, monkeypatch):
    monkeypatch.setattr(gallery, "LONGEST_WAIT", 0.1)
    door, unwatched = StubChannel(), StubChannel("roof")
    with serve([door, unwatched], "0") as server, ThreadPoolExecutor(8) as viewers:
        assert door.looks == 0
        assert statuses(server.url) == {200}
        assert painted == []
        [tag] = set(viewers.map(lambda _: picture_of(server.url)["tag"], range(8)))
        assert picture_of(server.url, side=100)["tag"] == tag
        assert picture_of(server.url, has=tag) is None
        door.result = block_at(frame=1)
        assert wait_until(lambda: picture_of(server.url, has=tag))["time"] == 0.1
    assert painted == [(0, 640), (1, 640)]


def test_a_stalled_viewer_holds_up_neither_others_nor_the_stop(door, caplog):
    door.result = replace(block_at(), image=noise(1, 720, 1280)[0])
    body = b'{"cameras": {"door": {"side": 1280}}}'
    head = "POST /api/view HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with serve([door], "0") as server:
        stalled = connect(server.url)
        stalled.sendall((f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body) * 100)
        assert stalled.recv(15) == b"HTTP/1.1 200 OK"
        door.result = replace(door.result, time=9.0)
        assert wait_until(lambda: picture_of(server.url)["time"] == 9)
    stalled.close()
    assert caplog.text == ""
