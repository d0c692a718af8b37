import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from footage import noise, write_video
from masktrail import InputError, MasktrailError
from masktrail.bench.crowd import Crowd
from masktrail.bench.figures import Figures, Report
from masktrail.bench.isolation import in_new_process
from masktrail.bench.plot import write_plot
from masktrail.bench.stopwatch import REST, STAGES, Stopwatch
from masktrail.boxes import box_intersections
from masktrail.commands import bench as command
from masktrail.sources.select import open_source
from rtsp import Publisher, Server, has_mediamtx

NO_SWEEPS = "--objects", "none", "--resolutions", "none", "--cameras", "none"


def bench(*arguments, **options):
    line = [sys.executable, "-m", "masktrail", "bench", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, **options)


def test_every_sweep_is_measured(tmp_path):
    sweeps = "--objects", "6", "--resolutions", "144", "--cameras", "2"
    (scratch := tmp_path / "scratch").mkdir()
    done = bench(
        *("--seconds", "0.3", "--save-json", tmp_path / "new" / "a.json", *sweeps),
        env=os.environ | {"TMPDIR": str(scratch)},
    )
    assert done.returncode == 0, done.stderr
    report = json.loads((tmp_path / "new" / "a.json").read_text())
    assert "box-to-mask" in done.stdout
    assert not list(scratch.glob("masktrail-bench-*"))

    file, step = report["sweeps"]["source"]
    (crowd,), (small,) = report["sweeps"]["objects"], report["sweeps"]["resolution"]
    assert (file["mode"], file["latency_ms"], file["width"]) == ("file", None, 768)
    assert step["objects"] > 3
    assert crowd["objects"] == 6
    assert (small["width"], small["height"]) == (192, 144)
    for case in (step, crowd):
        assert list(case["stage_ms"]) == list(STAGES)
        assert min(case["stage_ms"].values()) > 0  # so every wrapper is on the tracker's path
        assert sum(case["stage_ms"].values()) == pytest.approx(1000 / case["fps"])
        assert case["latency_ms"]["p50"] <= case["latency_ms"]["p95"] <= case["latency_ms"]["p99"]
        assert case["keyframe_share"] == file["keyframe_share"]
    (live,) = report["sweeps"]["cameras"]
    assert (live["mode"], live["cameras"], live["width"]) == ("live", 2, 768)
    assert live["latency_ms"]["p50"] > 0


@pytest.mark.skipif(not has_mediamtx(), reason="needs mediamtx")
def test_a_listed_camera_is_measured_and_its_password_shows_nowhere(tmp_path):
    video = write_video(tmp_path / "a.mp4", noise(10))
    with Server(tmp_path, ("ann", "s3cr/t@")) as server, Publisher(video, server.url()):
        camera = {"name": "door", "source": server.url(login="ann:s3cr%2Ft%40")}
        (tmp_path / "a.yaml").write_text(json.dumps({"cameras": [camera]}))
        options = "--config", tmp_path / "a.yaml", "--set", "feed.frozen_after=60"
        done = bench("door", *options, "--seconds", "0.5", "--save-json", "-", *NO_SWEEPS)
        refused = bench(server.url(login="ann:s3cr-wrong"))
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    modes = [case["mode"] for case in report["sweeps"]["source"]]
    assert (report["source"], modes) == ("door", ["live", "step"])
    assert refused.returncode == 2
    assert "s3cr" not in done.stdout + done.stderr + refused.stdout + refused.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objects": "3,x"}, "--objects takes numbers"),
        ({"objects": "500"}, "at most 300 objects"),
        ({"cameras": "0"}, "--cameras takes numbers from 1"),
        ({"seconds": float("nan")}, "--seconds must be"),
        ({"detector": "none"}, "nothing to measure"),
        ({"save_plot": Path("a.gif")}, "must end in"),
        ({"source": "a.mp4", "save_json": Path("a.mp4")}, "spoil the input"),
    ],
)
def test_a_wrong_call_is_refused_before_any_case(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mp4", noise(1))
    with pytest.raises(InputError, match=message):
        command.bench(**options)


def test_stages_share_the_time_in_which_they_overlap():
    watch = Stopwatch(iter([1, 2, 3, 7, 8, 10]).__next__)
    with watch.running(REST), watch.running("detector"), watch.running("propagation"):
        pass
    assert watch.take() == dict.fromkeys(STAGES, 0) | {REST: 3, "detector": 4, "propagation": 2}
    assert not any(watch.take().values())


@pytest.mark.parametrize("size", [(576, 768), (1280, 720), (90, 1000)])
@pytest.mark.parametrize("count", [1, 7, 128])
def test_a_crowd_stays_in_the_frame_and_apart(size, count):
    crowd, image = Crowd(count, size), np.zeros((*size, 3), np.uint8)
    for frame in range(0, 42, 6):
        crowd.draw(image, frame)
        assert (crowd.boxes > -0.01).all()
        assert (crowd.boxes[:, 2:] < np.add(size[::-1], 0.01)).all()
        assert np.count_nonzero(box_intersections(crowd.boxes, crowd.boxes) > 0.1) == count


def test_a_process_hands_back_its_error_or_its_death():
    with pytest.raises(InputError, match="does not exist"):
        in_new_process(partial(open_source, "missing.mp4"))
    with pytest.raises(MasktrailError, match="ended with status 3"):
        in_new_process(partial(os._exit, 3))


def test_the_plot_takes_every_mode_and_any_name(tmp_path):
    pytest.importorskip("matplotlib", reason="needs the plot extra")
    case = partial(Figures, width=64, height=48, frames=9, fps=9, objects=2, keyframe_share=0.2)
    case = partial(case, cores=1, memory_mb=300)
    latency = {"p50": 1.0, "p95": 2.0, "p99": 3.0}
    sweeps = {
        "source": [case("file"), case("step", stage_ms=dict.fromkeys(STAGES, 1.0))],
        "cameras": [case("live", latency_ms=latency, dropped_share=0.1)],
    }
    device = dict.fromkeys(["detector", "backend", "precision", "cores", "machine"], "x")
    write_plot(Report(r"$\nothing{$", device, {}, sweeps), tmp_path / "a.png")
    assert len(PIL.Image.open(tmp_path / "a.png").getcolors(1 << 24)) > len(STAGES)
