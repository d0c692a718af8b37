import json
import os
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pycocotools.mask
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from footage import noise, result_of, write_video
from masktrail import InputError, MasktrailError
from masktrail.outputs.overlay import draw_overlay
from masktrail.outputs.recorder import Recorder
from masktrail.outputs.settings import OutputSettings
from masktrail.outputs.targets import plan_targets
from masktrail.patch import Patch
from masktrail.result import Event
from masktrail.rle import encode_patch
from masktrail.sources.id_image import read_id_image
from masktrail.sources.mot_table import read_mot_table
from masktrail.sources.select import open_source
from masktrail.sources.source import Source

SIZE = (61, 83)  # odd, which video encoders refuse
SOURCE = Source(10, None, SIZE, (), lambda: iter(()), "clip")
CAMERA = SimpleNamespace(name="door", paths=())
NOON = 1_798_804_800  # 2027-01-01T12:00:00Z
ENDINGS = [".mp4", ".m4v", ".mov", ".mkv", ".avi", ".webm"]
NAMES = {"mot": "a.txt", "mots": "a.mots", "jsonl": "a.jsonl", "video": "a.mp4", "masks": "a"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes and limits")


def id_map(*ids):
    pixels = np.zeros(SIZE, np.int32)
    for place, object_id in enumerate(ids):
        pixels[30:55, 5 + 25 * place : 25 + 25 * place] = object_id
    return pixels


def record(targets, results, source=SOURCE, **settings):
    recorder = Recorder(targets, source, OutputSettings(**settings))
    try:
        for result in results:
            recorder.write(result)
    finally:
        recorder.close(timeout=120)
    return recorder


def live_result(seconds, ids=None):
    result = result_of(id_map(1) if ids is None else ids, round(seconds * 25), seconds)
    return replace(result, utc=NOON + seconds, run_id="r1")


def noisy_results(count):
    """Live ones, at 25 FPS. No encoder can make them small."""
    images = noise(count, *SIZE)
    return [replace(live_result(n / 25), image=image) for n, image in enumerate(images)]


def video_times(path):
    """Every frame is decoded, and a damaged one raises."""
    with av.open(path) as container:
        container.streams.video[0].codec_context.options = {"err_detect": "explode"}
        frames = list(container.decode(video=0))
    # AVI stores no times of showing, and the reader's guess at them is one frame late.
    return [float(f.dts * f.time_base) if path.suffix == ".avi" else f.time for f in frames]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def python_with_these_tests(code, *arguments, **options):
    command = [sys.executable, "-c", f"from test_outputs import *\n{code}", *map(str, arguments)]
    return subprocess.Popen(command, cwd=Path(__file__).parent, stdout=subprocess.PIPE, **options)


def coco_counts(mask):
    return pycocotools.mask.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()


@settings(derandomize=True, max_examples=300)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.booleans()))
def test_a_patch_has_the_code_of_its_whole_mask(mask):
    expected = {"size": list(mask.shape), "counts": coco_counts(mask)}
    assert encode_patch(Patch.around(mask), *mask.shape) == expected
    assert encode_patch(Patch(0, 0, mask), *mask.shape) == expected


def test_text_outputs(tmp_path):
    targets = {kind: tmp_path / "new" / kind for kind in ("mot", "mots", "jsonl")}
    record(targets, [result_of(id_map(7)), result_of(id_map(), 1), result_of(id_map(0, 7), 2)])
    counts = coco_counts(id_map(7) > 0)

    assert read_mot_table(targets["mot"]).tolist() == [
        [1, 7, 5, 30, 20, 25, 0.9, -1],
        [3, 7, 30, 30, 20, 25, 0.9, -1],
    ]
    assert targets["mots"].read_text().splitlines()[0] == f"1 7 2 61 83 {counts}"
    first, second, _ = map(json.loads, targets["jsonl"].read_text().splitlines())
    assert second == {"source": "clip", "frame": 1, "time": 0.1, "objects": [], "events": []}
    assert first["events"] == [{"type": "start", "id": 7}]
    assert first["objects"] == [
        {
            "id": 7,
            "label": "person",
            "score": 0.9,
            "box": [5, 30, 25, 55],
            "mask": {"size": [61, 83], "counts": counts},
            "origin": "propagated",
            "quality": 0.75,
        }
    ]


def test_lines_are_flushed_and_a_frame_without_an_image_has_no_masks(tmp_path):
    with closing(Recorder({"jsonl": tmp_path / "a"}, SOURCE)) as recorder:
        recorder.write(replace(result_of(id_map(1)), image=None, patches=None))
        assert json.loads((tmp_path / "a").read_text())["objects"][0]["mask"] is None


def test_high_ids_survive_and_stale_frames_do_not(tmp_path):
    for name in ("00000.png", "00009.png", "notes.png"):
        (tmp_path / name).write_text("earlier")
    maps = [id_map(1, 254), id_map(255, 256, 60_000), id_map()]
    record({"masks": tmp_path}, [result_of(ids, frame) for frame, ids in enumerate(maps)])
    *frames, other = sorted(tmp_path.iterdir())
    assert other.name == "notes.png"
    assert np.array_equal([read_id_image(path) for path in frames], maps)


@pytest.mark.parametrize("ending", [".mp4", ".MOV", ".mkv", ".avi", ".webm"])
def test_the_video_keeps_its_times_and_colours(tmp_path, caplog, ending):
    times = [0, 0.1, 0.2] if ending == ".avi" else [0, 0.1, 0.25, 0.7, 0.8]
    results = [result_of(id_map(1, 2), frame, time) for frame, time in enumerate(times)]
    record({"video": tmp_path / f"a{ending}"}, results)
    frames = list(open_source(tmp_path / f"a{ending}"))
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert np.allclose(frames[0].image[42, 15], draw_overlay(results[0])[42, 15], atol=8)
    assert not caplog.records


def test_the_overlay_tints_each_object_and_leaves_the_frame_alone():
    result = result_of(id_map(1, 2))
    overlay = draw_overlay(result)
    assert len({tuple(overlay[42, x]) for x in (15, 40, 75)}) == 3
    assert (overlay[42, 75] == 128).all()
    assert (result.image == 128).all()


def test_a_run_without_results_replaces_nothing(tmp_path):
    for name in ("a.txt", "a.mp4", "00000.png"):
        (tmp_path / name).write_text("earlier")
    targets = {"mot": tmp_path / "a.txt", "video": tmp_path / "a.mp4", "masks": tmp_path}
    record(plan_targets(targets, [SOURCE])[0], [])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 3


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("kind", ["jsonl", "video"])
def test_a_full_disk_is_named_and_the_other_outputs_are_kept(tmp_path, kind):
    (tmp_path / "full.mp4").symlink_to("/dev/full")
    with pytest.raises(MasktrailError, match=r"full\.mp4: No space"):
        record({"mot": tmp_path / "a.txt", kind: tmp_path / "full.mp4"}, [result_of(id_map(1))])
    assert len(read_mot_table(tmp_path / "a.txt")) == 1


def test_each_source_gets_its_own_paths(tmp_path):
    sources = [SOURCE, replace(SOURCE, name="other")]
    plans = plan_targets({"mot": tmp_path / "{source}.txt", "jsonl": Path("-")}, sources)
    assert [plan["mot"].name for plan in plans] == ["clip.txt", "other.txt"]
    with pytest.raises(InputError, match=r"put \{source\} in --save-mot"):
        plan_targets({"mot": tmp_path / "a.txt"}, sources)
    with pytest.raises(InputError, match="same name"):
        plan_targets({"mot": tmp_path / "{source}.txt"}, [SOURCE, SOURCE])


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"video": "in.mp4"}, "spoil the input"),
        ({"mot": "link.mp4"}, "spoil the input"),
        ({"masks": "labels"}, "spoil the input"),
        ({"mot": "labels"}, "is a folder"),
        ({"masks": "in.mp4"}, "is no folder"),
        ({"jsonl": "in.mp4/deeper/a"}, "is no folder"),
        ({"mot": "a" * 300}, "too long"),
        ({"video": "a.gif"}, "must end in"),
        ({"mot": "a", "mots": "labels/../a"}, "both write"),
    ],
)
def test_bad_targets_are_refused(tmp_path, targets, message):
    source = open_source(write_video(tmp_path / "in.mp4", noise(1)))
    (tmp_path / "link.mp4").symlink_to("in.mp4")
    (tmp_path / "labels").mkdir()
    paths = {kind: tmp_path / name for kind, name in targets.items()}
    with pytest.raises(InputError, match=message):
        plan_targets(paths, [source], [tmp_path / "labels" / "00000.png"])


def test_masks_need_frames(tmp_path):
    with pytest.raises(InputError, match="needs frames"):
        plan_targets({"masks": tmp_path}, [replace(SOURCE, size=None)])


def test_a_camera_is_planned_like_a_file(tmp_path):
    (plan,) = plan_targets({"video": tmp_path / "{source}" / "{time}.mp4"}, [CAMERA])
    recorder = record(plan, [live_result(0)], CAMERA)
    assert recorder.paths == {"video": tmp_path / "door" / "20270101T120000Z.mp4"}
    with pytest.raises(InputError, match="spoil the input"):
        plan_targets(recorder.paths, [SimpleNamespace(name="x", paths=[recorder.paths["video"]])])


def test_live_lines_have_utc_and_run(tmp_path):
    record({"jsonl": tmp_path / "a"}, [live_result(1.25)], CAMERA)
    line = json.loads((tmp_path / "a").read_text())
    assert (line["source"], line["utc"], line["run"]) == ("door", "2027-01-01T12:00:01.250Z", "r1")


def test_live_parts_follow_the_clock_and_each_is_valid(tmp_path):
    targets = {kind: tmp_path / name for kind, name in NAMES.items()}
    record(targets, map(live_result, [58, 59, 60.5, 61, 7200]), CAMERA, roll_every=60)
    for stamp, times in {"120058": [0, 1], "120100": [0, 0.5], "140000": [0]}.items():
        stem = tmp_path / f"a-20270101T{stamp}Z"
        assert video_times(stem.with_suffix(".mp4")) == pytest.approx(times)
        for ending in (".txt", ".mots", ".jsonl"):
            assert len(stem.with_suffix(ending).read_text().splitlines()) == len(times)
        assert len(list((tmp_path / "a" / f"20270101T{stamp}Z").iterdir())) == len(times)
    assert len(list(tmp_path.iterdir())) == 13


def test_a_file_rolls_by_its_own_time(tmp_path):
    results = [result_of(id_map(1), frame) for frame in range(25)]
    record({"mot": tmp_path / "{time}.txt"}, results, roll_every=1)
    assert [len(read_mot_table(path)) for path in sorted(tmp_path.iterdir())] == [10, 10, 5]


@pytest.mark.parametrize("roll_every", [None, 60])
def test_a_restarted_live_run_keeps_the_earlier_recordings(tmp_path, roll_every):
    targets = {kind: tmp_path / name for kind, name in NAMES.items()}
    earlier = {}
    for run in (1, 2, 3):  # all in one second, as with a board that has no clock
        record(targets, [live_result(0, id_map(run))], CAMERA, roll_every=roll_every)
        assert earlier.items() <= contents(tmp_path).items()
        earlier = contents(tmp_path)
        assert len(earlier) == run * len(targets)


@pytest.mark.parametrize(("source", "overwrite"), [(SOURCE, False), (CAMERA, True)])
def test_files_and_those_who_ask_overwrite(tmp_path, source, overwrite):
    for run in (1, 2):
        record({"mot": tmp_path / "a"}, [live_result(0, id_map(run))], source, overwrite=overwrite)
    assert [read_mot_table(path)[:, 1].tolist() for path in tmp_path.iterdir()] == [[2]]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_live_video_keeps_short_gaps_and_starts_anew_after_an_outage_or_resize(tmp_path, ending):
    results = [*map(live_result, [5, 5.04, 5.2, 35, 40_000, 40_000.04])]
    results.append(live_result(40_001, np.tile(id_map(1), 2)))
    record({"video": tmp_path / f"a{ending}"}, results, CAMERA)
    after_outage, resized, first = sorted(tmp_path.iterdir())
    assert video_times(first) == pytest.approx([0, 0.04, 0.2, 30], abs=0.011)
    assert video_times(after_outage) == pytest.approx([0, 0.04], abs=0.011)
    assert (open_source(first).size, open_source(resized).size) == ((62, 84), (62, 166))


RECORD_AND_WAIT = """
for ending in ENDINGS:
    for source in (SOURCE, CAMERA):
        recorder = Recorder({"video": Path(sys.argv[1], source.name + ending)}, source)
        globals()[source.name + ending] = recorder  # never collected, and so never closed
        for frame in range(50):
            recorder.write(live_result(frame / 10))
print(flush=True)
sys.stdin.read()
"""


def test_videos_play_after_a_kill(tmp_path):
    paths = [tmp_path / f"{name}{ending}" for name in ("clip", "door") for ending in ENDINGS]

    def nearly_whole(path):
        with suppress(av.FFmpegError, IndexError):
            return len(video_times(path)) >= 42

    with python_with_these_tests(RECORD_AND_WAIT, tmp_path, stdin=subprocess.PIPE) as process:
        process.stdout.readline()
        deadline = time.monotonic() + 60  # for the background writers
        while not all(map(nearly_whole, paths)) and time.monotonic() < deadline:
            time.sleep(0.1)
        process.kill()
    assert [path.name for path in paths if not nearly_whole(path)] == []
    assert all(len(list(open_source(path))) >= 42 for path in paths)


FILL_THE_DISK = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[2]),) * 2)
outputs = [("video", ending) for ending in ENDINGS] + [("jsonl", ".jsonl")]
for source in (SOURCE, CAMERA):
    for kind, ending in outputs:
        try:
            record({kind: Path(sys.argv[1], source.name + ending)}, noisy_results(500), source)
        except MasktrailError as error:
            print(error)
"""


@posix_only
def test_a_disk_that_fills_up_spoils_nothing(tmp_path):
    limit = 120_001
    with python_with_these_tests(FILL_THE_DISK, tmp_path, limit, stderr=subprocess.PIPE) as process:
        said, complaints = process.communicate()
    assert complaints == b""
    assert len(contents(tmp_path)) == 14
    for path, content in contents(tmp_path).items():
        assert f"can't write {path}: File too large" in said.decode()
        assert limit / 2 < len(content) <= limit
        if path.suffix == ".jsonl":
            assert content.endswith(b"\n")
            frames = [json.loads(line)["frame"] for line in content.splitlines()]
            assert frames == list(range(len(frames)))
        else:
            assert len(video_times(path)) > 10


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_live_failure_is_raised_once_and_the_other_outputs_go_on(tmp_path):
    recorder = Recorder({"jsonl": Path("/dev/full"), "mot": tmp_path / "a"}, CAMERA)
    with pytest.raises(MasktrailError, match="/dev/full: No space"):
        for frame in range(6000):
            recorder.write(live_result(frame / 25))
            time.sleep(0.01)
    recorder.write(live_result(1000))
    recorder.close(timeout=120)
    assert len(read_mot_table(tmp_path / "a")) == frame + 2


SHARE_STANDARD_OUTPUT = """
from concurrent.futures import ThreadPoolExecutor
results = [live_result(0, np.random.default_rng(0).integers(0, 3, (300, 300)))] * 20
def run(name):
    record({"jsonl": Path("-")}, results, SimpleNamespace(name=name, paths=()), roll_every=1)
list(ThreadPoolExecutor(4).map(run, "abcd"))
"""


def test_cameras_share_standard_output_in_whole_lines():
    with python_with_these_tests(SHARE_STANDARD_OUTPUT) as process:
        lines = process.stdout.readlines()
    assert min(map(len, lines)) > 65_536  # more than a pipe takes at once
    assert sorted(json.loads(line)["source"] for line in lines) == sorted("abcd" * 20)


@posix_only
def test_a_stalled_output_costs_frames_but_no_events(tmp_path, caplog):
    os.mkfifo(pipe := tmp_path / "pipe")  # nobody reads it yet
    recorder = Recorder({"jsonl": pipe}, CAMERA, OutputSettings(backlog=0.05))
    for frame in range(100):
        recorder.write(replace(live_result(frame / 25), events=[Event("start", frame)]))
    assert recorder.skipped["jsonl"] > 80
    assert len(caplog.records) == 1
    with pipe.open() as reader:
        lines = [reader.readline() for _ in range(100 - recorder.skipped["jsonl"])]
        recorder.write(live_result(4))
        lines.append(reader.readline())
        recorder.close()
    assert [event["id"] for line in lines for event in json.loads(line)["events"]] == [*range(100)]


@posix_only
def test_a_stalled_video_holds_neither_memory_nor_the_end_of_the_run(tmp_path, caplog):
    os.mkfifo(pipe := tmp_path / "pipe.mkv")
    recorder = Recorder({"video": pipe}, CAMERA, OutputSettings(backlog=0.2))
    tracemalloc.start()
    for frame in range(300):  # 4.5 MB of images
        recorder.write(live_result(frame / 25))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    recorder.close(timeout=0.1)
    assert held < 1_500_000
    assert recorder.skipped["video"] >= 299
    assert "last frames are left out" in caplog.text
    pipe.read_bytes()  # lets the writer's thread end
