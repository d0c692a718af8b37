import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path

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
from masktrail.outputs.rle import encode_patch
from masktrail.outputs.targets import plan_targets
from masktrail.patch import Patch
from masktrail.sources.id_image import read_id_image
from masktrail.sources.mot_table import read_mot_table
from masktrail.sources.select import open_source
from masktrail.sources.source import Source

SIZE = (61, 83)  # odd, which video encoders refuse
SOURCE = Source(10, None, SIZE, (), lambda: iter(()), "clip")


def id_map(*ids):
    pixels = np.zeros(SIZE, np.int32)
    for place, object_id in enumerate(ids):
        pixels[30:55, 5 + 25 * place : 25 + 25 * place] = object_id
    return pixels


def record(targets, results):
    with closing(Recorder(targets, SOURCE)) as recorder:
        for result in results:
            recorder.write(result)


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
