"""The accurate preset, with the real network at a small size."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gpu_double
from masktrail import InputError, Tracker
from masktrail.masks.sam import network
from masktrail.masks.sam.entries import FEATURES, POINTER_ROWS, entry_of, trimmed
from masktrail.masks.sam.windows import Window
from masktrail.models.store import SHIPPED
from masktrail.patch import Patch
from scenes import background, ball_frame, ball_row, draw_ball, iou

SMALL = {"propagator.size": 256}
STORED = Path(__file__).with_name("stored")


@pytest.fixture(scope="module")
def parts():
    with Tracker("accurate", detector="none", settings=SMALL) as tracker:
        yield tracker.parts


@pytest.fixture
def new_tracker(parts):
    return lambda: Tracker("accurate", detector="none", settings=SMALL, parts=parts)


def follows_the_ball(tracker, frames=range(4, 6)):
    for n in frames:
        image, mask = ball_frame(100 + 4 * n)
        result = tracker.step(image, n / 10)
        assert result.ids.tolist() == [1]
        assert iou(result.masks[0], mask) > 0.85


@pytest.mark.parametrize("kind", ["box", "mask", "point", "points"])
def test_an_object_is_followed_from_any_prompt(new_tracker, kind):
    image, mask = ball_frame(112)
    prompt = {
        "box": {"box": ball_row(112)[:4]},
        "mask": {"mask": mask},
        "point": {"points": (112, 120)},
        "points": {"points": [[112, 108, 1], [112, 132, 1], [300, 30, 0]]},
    }
    tracker = new_tracker()
    assert tracker.add(image, **prompt[kind]) == 1
    first = tracker.step(image, 0.3).masks[0]
    assert iou(first, mask) >= (1 if kind == "mask" else 0.85)
    follows_the_ball(tracker)


def test_one_image_pass_serves_all_objects_and_detections(monkeypatch):
    passes, real = [], network._image_pass
    monkeypatch.setattr(network, "_image_pass", lambda *given: passes.append(1) or real(*given))
    image = background()  # one buffer for all frames, as with a camera's
    with Tracker("accurate", detector="none", settings=SMALL) as tracker:
        tracker.step(image)
        assert not passes  # there was nothing to look for
        for n in range(3):
            image[:] = background()
            masks = [draw_ball(image, 60 + 9 * n, 70), draw_ball(image, 280, 170, (200, 60, 20))]
            rows = [ball_row(60 + 9 * n, 70), ball_row(280, 170)]
            result = tracker.step(image, detections=None if n == 1 else rows)
            assert result.ids.tolist() == [1, 2]
            assert min(map(iou, result.masks, masks)) > 0.85
    assert len(passes) == 3


def test_an_object_that_leaves_is_found_again_far_away(new_tracker):
    tracker, (image, mask) = new_tracker(), ball_frame(60)
    tracker.add(image, mask=mask)
    results = [tracker.step(frame) for frame in (image, background(), background())]
    assert [len(result) for result in results] == [1, 0, 0]
    image, mask = ball_frame(300, 60)
    results = [tracker.step(image) for _ in range(4)]
    assert [event.type for result in results for event in result.events] == ["found"]
    assert iou(results[-1].masks[0], mask) > 0.85


def test_a_mask_that_outruns_its_window_stays_whole(new_tracker):
    tracker, (image, mask) = new_tracker(), ball_frame(112)
    tracker.add(image, mask=mask)
    tracker.step(image)
    image, mask = ball_frame(200)
    assert iou(tracker.step(image).masks[0], mask) > 0.85


def test_a_detectors_own_mask_is_kept_and_an_empty_one_is_made(parts):
    image, mask = ball_frame(112)
    mask[:120] = False
    boxes, masks = np.array([ball_row(112)[:4]] * 2), [mask, np.zeros_like(mask)]
    patches = [Patch.around(own) for own in masks]
    taken, made = parts.propagator.take_masks(image, boxes, patches, np.array([64, 96]))
    assert taken.patch.iou(patches[0]) == 1
    assert made.patch.iou(Patch.around(ball_frame(112)[1])) > 0.85


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([], "rows of x, y"),
        ("here", "rows of x, y"),
        ([[1, 2], [1, 2, 0]], "rows of x, y"),
        ([[1, 2, 3, 4]], "rows of x, y"),
        ([[[1, 2]]], "rows of x, y"),
        ([[1, 2, 2]], "third number"),
        ([[1, 2, 0]], "at least one"),
        ([[361, 2]], "outside the 360x240 frame"),
        ([[float("nan"), 2]], "outside"),
        ([[1, 2]] * 65, "at most 64"),
    ],
)
def test_bad_points_are_refused_and_start_nothing(new_tracker, points, message):
    tracker = new_tracker()
    with pytest.raises(InputError, match=message):
        tracker.add(background(), points=points)
    assert not tracker.step(background()).events


def test_another_preset_says_that_points_need_this_one():
    with Tracker(detector="none") as tracker, pytest.raises(InputError, match="accurate preset"):
        tracker.add(background(), points=[[1, 2]])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"propagator.model": "large"}, "masktrail export --sam large"),
        ({"propagator.model": "smal"}, "small"),
        ({"propagator.size": 500}, "multiple of 64"),
        ({"masks.selection": "net"}, "Selector Net"),
    ],
)
def test_settings_that_cannot_work_are_explained(changes, message, tmp_path, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_CACHE", str(tmp_path))
    with pytest.raises(InputError, match=message):
        Tracker("accurate", detector="none", settings=changes)


def test_a_state_goes_on_exactly_and_also_under_the_other_propagator(new_tracker, tmp_path):
    unbroken, restored = new_tracker(), new_tracker()
    unbroken.step(ball_frame(112)[0], 0.3, [ball_row(112)])
    unbroken.save(tmp_path / "state")
    restored.load(tmp_path / "state")
    first, second = (tracker.step(ball_frame(116)[0], 0.4) for tracker in (unbroken, restored))
    assert len(first) == 1 and np.array_equal(first.masks, second.masks)
    assert first.qualities.tolist() == second.qualities.tolist()
    with Tracker(detector="none") as default:
        default.load(tmp_path / "state")
        follows_the_ball(default)
        assert default.step(ball_frame(124)[0], 0.6, [ball_row(124)]).ids.tolist() == [1]


@pytest.mark.parametrize("path", sorted(STORED.glob("*.state")), ids=lambda path: path.name)
def test_the_crop_stms_states_open(new_tracker, path):
    tracker = new_tracker()
    tracker.load(path)
    follows_the_ball(tracker)
    assert tracker.step(ball_frame(124)[0], 0.6, [ball_row(124)]).ids.tolist() == [1]


def test_a_gpu_follows_objects_in_batches_of_whole_frames(monkeypatch):
    gpu = gpu_double.install(monkeypatch)
    with Tracker(
        "accurate", detector="none", backend="cuda", settings=SMALL | {"precision": "fp32"}
    ) as tracker:
        for n in range(2):
            image = background()
            masks = [draw_ball(image, 60 + 9 * n, 70), draw_ball(image, 280, 170, (200, 60, 20))]
            if not n:
                tracker.add(image, box=ball_row(60, 70)[:4])
                tracker.add(image, points=[[280, 170]])
            assert min(map(iou, tracker.step(image).masks, masks)) > 0.85
    assert not gpu.faults


WATCHED_RUN = """
import json, sys
sys.modules["torch"] = None
opened = set()
sys.addaudithook(lambda event, given: opened.add(str(given[0])) if event == "open" else None)
from masktrail import track
small = {"propagator.size": 256, "detector.size": 256, "keyframes.every": 1}
results = list(track("demo", config="apache", settings=small, max_frames=2))
print(json.dumps({"objects": len(results[-1]), "opened": sorted(opened)}))
"""


def test_the_apache_preset_opens_none_of_our_weights_and_needs_no_torch():
    """A graph's file is read on every start, for the key of its cache entry. So are its ranges."""
    output = subprocess.run([sys.executable, "-c", WATCHED_RUN], capture_output=True, text=True)
    assert output.returncode == 0, output.stderr
    run = json.loads(output.stdout)
    paths = [Path(name) for name in run["opened"]]
    shipped = {path.relative_to(SHIPPED) for path in paths if path.is_relative_to(SHIPPED)}
    assert run["objects"] > 0
    assert {path.parts[0] for path in shipped} == {"detr", "sam"}
    assert {path.name for path in shipped if path.parts[0] == "detr"} == {
        "detr.onnx",
        "weights.json",
    }
    assert not [*SHIPPED.glob("sam/*.safetensors"), *SHIPPED.glob("detr/*.safetensors")]


@settings(derandomize=True, deadline=None)
@given(corners=st.lists(st.floats(-2, 3), min_size=4, max_size=4), side=st.sampled_from([16, 64]))
def test_a_window_holds_its_box_and_fits_an_entry(corners, side):
    box = np.sort(np.reshape(corners, (2, 2)), axis=0).ravel()
    window, inside = Window.around(box, side), box.clip(0, 1)
    assert (window.box[:2] <= inside[:2]).all() and (inside[2:] <= window.box[2:]).all()
    assert window.of(np.zeros((4 * side, 4 * side))).shape == tuple(4 * n for n in window.shape)
    assert window.cuts_off(np.ones((8, 8), bool)) == (window != Window.whole(side))
    entry = entry_of(np.ones(256), np.ones((*window.shape, FEATURES)), window)
    assert trimmed(entry[None, None]).shape[2] == POINTER_ROWS + np.prod(window.shape)
