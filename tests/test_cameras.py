"""`masktrail track` and `track_all` on live sources, from end to end."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections import Counter
from datetime import datetime
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen

import av
import pytest

import rtsp
from masktrail import InputError, load_config, track, track_all
from masktrail.sources.select import DEMO_CLIP
from rtsp import Publisher, Server, free_port, wait_until

PASSWORD = "s3cr@t/#?%41 word"  # mediamtx takes no colon
SECRETS = ("s3cr", quote(PASSWORD, safe=""))
REPLAY = {"feed.replay": True}

needs_server = pytest.mark.skipif(not rtsp.has_mediamtx(), reason=rtsp.MISSING)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path, ("ada", PASSWORD)) as server, Publisher(DEMO_CLIP, server.url()):
        yield server


@pytest.fixture
def start():
    processes = []

    def start(*arguments):
        with Path("log.txt").open("a") as log:
            command = [sys.executable, "-m", "masktrail", "track", *arguments]
            environment = os.environ | {"DOOR_PASSWORD": PASSWORD}
            processes.append(subprocess.Popen(command, stderr=log, stdout=log, env=environment))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def lines_of(name):
    text = Path(name).read_text() if Path(name).exists() else ""
    return [json.loads(line) for line in text.split("\n")[:-1]]


def ids_with(kind, lines):
    return Counter(e["id"] for line in lines for e in line["events"] if e["type"] == kind)


def test_a_replayed_file_ends_every_id_once_and_leaves_no_thread():
    before = set(threading.enumerate())
    results = list(track("demo", settings=REPLAY, max_frames=40))
    events = [(event.type, event.id) for result in results for event in result.events]
    started = sorted(id for kind, id in events if kind == "start")
    assert started and started == sorted(id for kind, id in events if kind == "end")
    assert len({result.run_id for result in results}) == 1 and results[0].run_id
    assert [result.utc for result in results] == sorted(result.utc for result in results)
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_files_tracked_together_give_what_each_gives_alone(tmp_path):
    (tmp_path / "again.mp4").symlink_to(DEMO_CLIP)
    together = list(track_all(["demo", "again.mp4"], max_frames=3))
    alone = [result.boxes.tolist() for result in track("demo", max_frames=3)]
    assert [name for name, _ in together] == ["demo"] * 3 + ["again"] * 3
    assert [result.boxes.tolist() for _, result in together] == alone * 2


def test_leaving_the_loop_stops_every_camera(tmp_path):
    (tmp_path / "again.mp4").symlink_to(DEMO_CLIP)
    before, seen = set(threading.enumerate()), set()
    results = track_all(["demo", "again.mp4"], settings=REPLAY | {"feed.loop": True})
    while len(seen) < 2:
        seen.add(next(results)[0])
    results.close()
    wait_until(lambda: set(threading.enumerate()) <= before)


@needs_server
def test_cameras_of_a_settings_file_run_apart_and_show_no_password(server, start):
    login, port = {"user": "ada", "password_env": "DOOR_PASSWORD"}, free_port()
    left = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]
    cameras = [
        {"name": "door", "source": server.url(), **login},
        {"name": "right", "source": server.url(login=f"ada:{SECRETS[1]}"), "ignore": [left]},
        {"name": "dead", "source": server.url("nothing"), **login},
    ]
    Path("site.yaml").write_text(json.dumps({"classes": ["person"], "cameras": cameras}))
    outputs = ["--save-jsonl", "out/{source}.jsonl", "--save-video", "out/{source}.mp4"]
    process = start("--config", "site.yaml", "--serve", str(port), *outputs)
    wait_until(
        lambda: all(ids_with("start", lines_of(f"out/{n}.jsonl")) for n in ("door", "right"))
    )
    Path("metrics.txt").write_bytes(urlopen(f"http://127.0.0.1:{port}/metrics").read())
    process.send_signal(signal.SIGTERM)
    assert process.wait(60) == 0

    door, right = lines_of("out/door.jsonl"), lines_of("out/right.jsonl")
    for lines in (door, right):
        assert min(ids_with("start", lines)) == 1
        assert ids_with("start", lines) == ids_with("end", lines)
    assert len({line["run"] for line in door + right}) == 1
    assert datetime.strptime(door[0]["utc"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp() > 1.7e9
    assert all(o["box"][0] + o["box"][2] >= 768 for line in right for o in line["objects"])
    with av.open("out/door.mp4") as video:
        assert next(video.decode(video=0)).width == 768
    assert "dead" in Path("log.txt").read_text() and "dead" in Path("metrics.txt").read_text()
    for path in [Path("log.txt"), Path("metrics.txt"), *Path("out").iterdir()]:
        assert not any(secret.encode() in path.read_bytes() + bytes(path) for secret in SECRETS)


@needs_server
def test_ids_go_on_after_a_restart_and_are_not_given_again_after_a_crash(server, start):
    url = server.url(login=f"ada:{SECRETS[1]}")
    runs = []
    for number, ending in enumerate([signal.SIGTERM, signal.SIGKILL, signal.SIGINT]):
        path = f"{number}.jsonl"
        process = start(url, "--state", "cam.state", "--save-jsonl", path)
        wait_until(lambda path=path: sum(bool(line["objects"]) for line in lines_of(path)) > 5)
        process.send_signal(ending)
        assert process.wait(60) == (-9 if ending == signal.SIGKILL else 0)
        runs.append(lines_of(path))
    started = sum((ids_with("start", lines) for lines in runs), Counter())
    assert set(started.values()) == {1}
    assert not ids_with("end", runs[0])
    goes_on = {o["id"] for o in runs[1][0]["objects"]} | {e["id"] for e in runs[1][0]["events"]}
    assert goes_on & set(ids_with("start", runs[0]))


@needs_server
def test_a_wrong_password_is_a_wrong_call(server, start):
    assert start(server.url(login=f"ada:{SECRETS[1]}x")).wait(60) == 2
    log = Path("log.txt").read_text()
    assert "password" in log and not any(secret in log for secret in SECRETS)


@pytest.mark.parametrize("option", ["--serve", "--config"])
def test_a_url_in_the_wrong_place_shows_no_password(start, option):
    assert start("demo", option, "rtsp://ada:s3cr@127.0.0.1/cam").wait(60) == 2
    assert "s3cr" not in Path("log.txt").read_text()


@pytest.mark.parametrize(
    ("cameras", "fault"),
    [
        ([{"name": "a", "source": "rtsp://u:s3cr@h/x"}] * 2, "2 cameras are named a"),
        ([{"name": "a", "source": "rtsp://u:s3cr@h/x", "watch": [[[0, 0]]]}], "three points"),
        ([{"name": "a", "source": "rtsp://h/x", "password": "s3cr"}], "password_env"),
        (["rtsp://u:s3cr@h/x"], "cameras.0"),
    ],
)
def test_a_wrong_list_of_cameras_names_its_fault_and_no_password(cameras, fault):
    with pytest.raises(InputError, match=fault) as raised:
        load_config("default", {"cameras": cameras})
    assert "s3cr" not in str(raised.value)


def test_settings_with_cameras_can_be_given_again():
    config = load_config("default", {"cameras": [{"name": "a", "source": "rtsp://u:s3cr@h/x"}]})
    assert load_config(config).cameras[0].address() == "rtsp://u:s3cr@h/x"
    assert "s3cr" not in repr(config) + config.model_dump_json()
