"""The program as a user runs it. Given detections keep most of these quick and offline."""

import json
import signal
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import PIL.Image
import pycocotools.mask
import pytest

import masktrail
from footage import write_video
from masktrail.sources.id_image import read_id_image
from masktrail.sources.mot_table import read_mot_table
from masktrail.sources.select import open_source

PROGRAM = [sys.executable, "-m", "masktrail"]
FRAMES = 12
EVERY_OUTPUT = (
    "--save-mot out/mot.txt --save-mots out/mots.txt --save-masks out/masks "
    "--save-video out/overlay.mp4"
)


def true_ids(frame):
    ids = np.zeros((160, 240), np.uint8)
    ids[30:110, 20 + 3 * frame : 60 + 3 * frame] = 1
    ids[60:140, 180 - 2 * frame : 220 - 2 * frame] = 2
    return ids


@pytest.fixture(autouse=True)
def scene(tmp_path, monkeypatch):
    """Two moving blocks, as a MOTChallenge sequence (boxes/) and a DAVIS one (outlines/)."""
    monkeypatch.chdir(tmp_path)
    for folder in ("boxes/gt", "boxes/det", "outlines/masks", "outlines/objects"):
        (tmp_path / folder).mkdir(parents=True)
    colours = np.array([[90, 140, 90], [30, 30, 220], [220, 60, 20]], np.uint8)
    rows = []
    for frame in range(FRAMES):
        rows += [[frame + 1, 1, 20 + 3 * frame, 30, 40, 80, 1, 1, 1]]
        rows += [[frame + 1, 2, 180 - 2 * frame, 60, 40, 80, 1, 1, 1]]
        for labels in ("masks", "objects"):
            PIL.Image.fromarray(true_ids(frame)).save(f"outlines/{labels}/{frame:05}.png")
    for table in ("boxes/gt/gt.txt", "boxes/det/det.txt"):
        np.savetxt(table, rows, "%d", ",")
    for folder in ("boxes", "outlines"):
        write_video(tmp_path / folder / "video.mp4", [colours[true_ids(n)] for n in range(FRAMES)])
    (tmp_path / "boxes/seqinfo.ini").write_text(f"[Sequence]\nframeRate=10\nseqLength={FRAMES}\n")


def run(arguments, status=0):
    done = subprocess.run([*PROGRAM, *arguments.split()], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def assert_outputs_agree(out, lines):
    seen = [[line["frame"] + 1, each["id"]] for line in lines for each in line["objects"]]
    assert read_mot_table(out / "mot.txt")[:, :2].tolist() == seen
    assert len(list(open_source(out / "overlay.mp4"))) == len(lines)
    for line, path in zip(lines, sorted((out / "masks").iterdir()), strict=True):
        ids = read_id_image(path)
        for each in line["objects"]:
            mask = pycocotools.mask.encode(np.asfortranarray(ids == each["id"], np.uint8))
            assert mask["counts"].decode() == each["mask"]["counts"]


def test_the_demo_leaves_an_overlay_and_says_where(tmp_path):
    done = run("track demo --classes person --max-frames 6")
    assert len(list(open_source(tmp_path / "runs/demo.mp4"))) == 6
    assert "demo.mp4" in done.stderr
    assert "6 frames" in done.stderr
    assert " 0 objects" not in done.stderr
    assert not done.stdout


def test_all_outputs_agree_with_each_other_and_with_python(tmp_path):
    done = run(f"track boxes --detections boxes/det/det.txt --save-jsonl - {EVERY_OUTPUT}")
    lines = records(done.stdout)
    assert [each["id"] for each in lines[-1]["objects"]] == [1, 2]
    assert_outputs_agree(tmp_path / "out", lines)
    assert f"boxes: {FRAMES} frames, 2 objects" in done.stderr
    results = masktrail.track("boxes", detections="boxes/det/det.txt")
    for result in results:
        assert np.array_equal(
            result.id_map, read_id_image(tmp_path / f"out/masks/{result.frame:05}.png")
        )
    assert result.frame == FRAMES - 1


def test_a_first_mask_gives_its_values_as_ids(tmp_path):
    first = true_ids(0).astype(np.uint16) * 300
    PIL.Image.fromarray(first).save("first.png")
    run("track outlines/video.mp4 --first-mask first.png --detector none --save-masks out")
    assert np.array_equal(read_id_image(tmp_path / "out/00000.png"), first)
    assert np.unique(read_id_image(tmp_path / "out/00005.png")).tolist() == [0, 300, 600]


def test_several_sources_each_start_afresh_and_need_no_frames(tmp_path):
    for name in ("a", "b"):
        (tmp_path / name).mkdir()
        for file in ("seqinfo.ini", "det/det.txt"):
            (tmp_path / name / file.removeprefix("det/")).write_bytes(
                (tmp_path / "boxes" / file).read_bytes()
            )
    run("track a b --detections {source}/det.txt --save-mot {source}.txt")
    assert (tmp_path / "a.txt").read_text() == (tmp_path / "b.txt").read_text()
    assert set(read_mot_table(tmp_path / "b.txt")[:, 1]) == {1, 2}


def test_a_truncated_video_leaves_valid_outputs(tmp_path, demo_frames):
    video = write_video(
        tmp_path / "cut.mp4", [frame[::4, ::4].copy() for frame in demo_frames[:20]]
    )
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    done = run(f"track cut.mp4 --detections boxes/det/det.txt --save-jsonl - {EVERY_OUTPUT}")
    assert "warning: cut.mp4 is truncated" in done.stderr
    assert 5 < len(records(done.stdout)) < 15
    assert_outputs_agree(tmp_path / "out", records(done.stdout))


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_valid_outputs(tmp_path, number):
    write_video(tmp_path / "long.mp4", [np.zeros((160, 240, 3), np.uint8)] * 2000)
    arguments = f"track long.mp4 --detections boxes/det/det.txt --save-jsonl - {EVERY_OUTPUT}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, *arguments.split()], **pipes) as process:
        text = "".join(process.stdout.readline() for _ in range(3))
        process.send_signal(number)
        lines = records(text + process.stdout.read())
        assert f"stopped after {len(lines)} frames" in process.stderr.read()
    assert process.returncode == 128 + number
    assert_outputs_agree(tmp_path / "out", lines)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.mp4", "missing.mp4 does not exist"),
        ("boxes/gt/gt.txt", "video"),
        ("ftp://me:secret@127.0.0.1/1", "ftp"),
        ("demo --set precison=fp32", "did you mean 'precision'"),
        ("demo --detector nonesuch", "unknown detector"),
        ("demo --detector none", "give detections or a first mask"),
        ("demo --detector detr --detections boxes/det/det.txt", "one or the other"),
        ("boxes --detections boxes/det/det.txt --classes car", "nothing to track"),
        ("demo --classes persn", "did you mean 'person'"),
        ("demo --first-mask outlines/masks/00000.png", "is 240x160, but the frames"),
        ("boxes --save-video boxes/video.mp4", "would spoil the input"),
        ("boxes outlines", "put {source} in --save-mot"),
    ],
)
def test_bad_input_gets_one_message_and_spoils_nothing(tmp_path, arguments, message):
    (tmp_path / "earlier.txt").write_text("earlier")
    done = run(f"track {arguments} --save-mot earlier.txt", status=2)
    (line,) = done.stderr.splitlines()
    assert message in line
    assert "secret" not in line
    assert (tmp_path / "earlier.txt").read_text() == "earlier"


@pytest.mark.skipif(not find_spec("trackeval"), reason="needs the eval extra")
def test_eval_scores_boxes_and_then_the_saved_results():
    tracked = json.loads(run("eval boxes --detections --save-results out --save-json -").stdout)
    assert tracked["pooled"]["HOTA"] > 80
    assert tracked["sequences"]["boxes"]["IDSW"] == 0
    saved = json.loads(run("eval . --sequences box* --results out --save-json -").stdout)
    assert saved["pooled"] == pytest.approx(tracked["pooled"], abs=0.1)


def test_eval_scores_masks_and_then_the_saved_results():
    tracked = json.loads(run("eval outlines --save-results out --save-json -").stdout)
    assert tracked["pooled"]["J&F"] > 60
    assert json.loads(run("eval outlines --results out --save-json -").stdout) == tracked
    table = run("eval outlines --no-prompt --results out").stdout.splitlines()
    assert table[0].split() == ["sequence", "J&F", "J", "F", "objects"]
    assert float(table[-1].split()[1]) > 60


def test_help_lists_every_command():
    commands = run("--help").stdout.split("Commands:")[1]
    assert {"track", "eval", "train", "export"} <= set(commands.split())


def test_too_many_objects_are_told():
    done = run(
        "track boxes --detections boxes/det/det.txt --set tracks.max_objects=1 --save-jsonl -"
    )
    assert done.stderr.count("more objects than tracks.max_objects (1)") == 1
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert {(len(line["objects"]), line["overflow"]) for line in lines} == {(1, 1)}
