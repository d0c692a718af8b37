"""masktrail inside someone else's program."""

import gc
import json
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import masktrail
from masktrail import InputError, Tracker, track
from masktrail.models.cache import cache_folder
from masktrail.outputs.jsonl import json_line
from scenes import ball_frame, ball_row

# The libraries are the host's, and in use before masktrail comes.
HOST = """
import gc, json, logging, os, random, signal, sys, threading, warnings
import av, av.logging, cv2, numpy, PIL.Image

def state():
    return {
        "environment": dict(os.environ),
        "folder": os.getcwd(),
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "hooks": (sys.excepthook, threading.excepthook, sys.stdout, sys.stderr, list(sys.path)),
        "logging": (logging.root.level, list(logging.root.handlers), logging.root.manager.disable),
        "our logging": list(logging.getLogger("masktrail").handlers),
        "numpy": (numpy.geterr(), numpy.get_printoptions(), numpy.random.get_state()[1].tolist()),
        "random": (random.getstate(), numpy.random.get_state()[2]),
        "libraries": (cv2.getNumThreads(), av.logging.get_level(), PIL.Image.MAX_IMAGE_PIXELS),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "switch interval": sys.getswitchinterval(),
        "threads": threading.enumerate(),
        "warnings": list(warnings.filters),
    }

calls = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and calls.append(event))
before = state()
from masktrail import *
imported = state()
for result in track("demo", max_frames=2):
    result.rles(), result.polygons(), draw_overlay(result)
after = state()
changed = [name for name in before if not before[name] == imported[name] == after[name]]
print(json.dumps({"objects": len(result), "changed": changed, "sockets": calls}))
"""
SWITCHES = ("ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE", "CI")


def python(*arguments, **variables):
    """Without the variables that would silence the libraries for us."""
    kept = {name: value for name, value in os.environ.items() if name not in SWITCHES}
    environment = kept | {name: str(value) for name, value in variables.items()}
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture
def hub():
    """Stands where the hub would, has nothing, and notes what it is asked."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

        do_HEAD = do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        server.requests, server.url = requests, f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def warm_cache():
    Tracker().close()
    return cache_folder()


def test_a_run_changes_nothing_says_nothing_and_sends_nothing(tmp_path, warm_cache):
    done = python("-c", HOST, HOME=tmp_path, XDG_CACHE_HOME=tmp_path, MASKTRAIL_CACHE=warm_cache)
    report = json.loads(done.stdout)
    assert report["objects"] > 0
    assert (report["changed"], report["sockets"], done.stderr) == ([], [], "")
    # ONNX Runtime's telemetry would have left a device id and a queue of events.
    assert list(tmp_path.iterdir()) == []


FIND_WEIGHTS = """
from masktrail.models.folder import weights_file
from masktrail.models.store import SHIPPED
try:
    print(weights_file(SHIPPED / "detr").stat().st_size)
except Exception as error:
    print(error)
"""


def test_a_download_asks_the_hub_for_the_file_alone(tmp_path, hub):
    places = {"HF_HOME": tmp_path, "HF_HUB_CACHE": tmp_path, "MASKTRAIL_CACHE": tmp_path}
    assert "can't download" in python("-c", FIND_WEIGHTS, HF_ENDPOINT=hub.url, **places).stdout
    ((path, agent),) = hub.requests
    assert path.endswith("model.safetensors")
    assert "torch" not in agent


def test_fetched_models_serve_a_device_with_no_network(tmp_path, hub, warm_cache):
    (tmp_path / "here").mkdir()
    for converted in warm_cache.absolute().glob("*.onnx"):  # converting is slow, and follows below
        (tmp_path / "here" / converted.name).symlink_to(converted)
    python("-m", "masktrail", "fetch", MASKTRAIL_CACHE=tmp_path / "here")
    (tmp_path / "here").rename(tmp_path / "device")
    for converted in tmp_path.glob("device/*.onnx"):  # the device has only the checkpoint to go by
        converted.unlink()
    offline = {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": tmp_path / "none"}
    command = "-m masktrail track demo --max-frames 1 --set precision=fp32 --save-jsonl -"
    done = python(*command.split(), MASKTRAIL_CACHE=tmp_path / "device", **offline)
    assert json.loads(done.stdout)["objects"]

    # The hub's own cache has the weights by now, and that spares every request too.
    places = {"HF_ENDPOINT": hub.url, "MASKTRAIL_CACHE": tmp_path / "none"}
    assert int(python("-c", FIND_WEIGHTS, **places).stdout) > 1e8
    assert hub.requests == []


def lines(tracker, start, speed):
    """A ball's way, step by step, with one more object added by hand."""
    for number in range(8):
        x = start + speed * number
        frame, _ = ball_frame(x)
        if number == 2:
            tracker.add(frame, box=[10, 10, 60, 50])
        yield json_line(tracker.step(frame, detections=None if number % 3 else [ball_row(x)]), "")


WAYS = [(100, 7), (260, -9)]


@pytest.fixture(scope="module")
def alone():
    answers = []
    for way in WAYS:
        with Tracker(detector="none") as tracker:
            answers.append(list(lines(tracker, *way)))
    return answers


@pytest.mark.parametrize("shared", [False, True], ids=["own models", "shared models"])
def test_two_trackers_never_affect_each_other(alone, shared):
    with (
        Tracker(detector="none") as first,
        Tracker(detector="none", parts=first.parts if shared else None) as second,
    ):
        in_turns = zip(lines(first, *WAYS[0]), lines(second, *WAYS[1]), strict=True)
        assert list(map(list, zip(*in_turns, strict=True))) == alone

        def again(tracker, way):
            tracker.reset()
            return list(lines(tracker, *way))

        with ThreadPoolExecutor(2) as threads:
            assert list(threads.map(again, (second, first), WAYS)) == alone
        second.close()
        assert again(first, WAYS[0]) == alone[0]


def sessions():
    gc.collect()
    return {id(item) for item in gc.get_objects() if type(item).__name__ == "InferenceSession"}


def test_closing_frees_models_frames_and_threads(demo_frames):
    threads, loaded = set(threading.enumerate()), sessions()
    with Tracker() as tracker:
        frame = demo_frames[0].copy()
        assert len(tracker.step(frame))
        assert sessions() - loaded
    frame = weakref.ref(frame)
    assert (sessions() - loaded, set(threading.enumerate()) - threads) == (set(), set())
    assert frame() is None
    tracker.close()
    with pytest.raises(InputError, match="closed"):
        tracker.step(demo_frames[1])


@pytest.mark.parametrize("frames", [0, 2])
def test_a_stream_that_is_left_early_frees_all(frames):
    threads, loaded = set(threading.enumerate()), sessions()
    results = track("demo", settings={"feed.replay": True, "feed.loop": True})
    assert len([next(results) for _ in range(frames)]) == frames
    results.close()
    for thread in set(threading.enumerate()) - threads:
        thread.join(30)
    assert (sessions() - loaded, set(threading.enumerate()) - threads) == (set(), set())


@pytest.mark.parametrize("threads", [1, 3])
def test_the_threads_setting_reaches_the_networks(threads):
    loaded = sessions()
    with Tracker(detector="none", backend="cpu", settings={"threads": threads}):
        new = sessions() - loaded
        own = [item for item in gc.get_objects() if id(item) in new]
        assert max(item.get_session_options().intra_op_num_threads for item in own) == threads


def test_the_package_says_that_it_is_typed():
    assert Path(masktrail.__file__).with_name("py.typed").is_file()
