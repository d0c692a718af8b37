"""What the tracker leaves out to be quick, and that the masks hold without it."""

import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from masktrail import Tracker
from masktrail.bench.stopwatch import Wrapped
from masktrail.masks.held import Held
from masktrail.models.store import SHIPPED
from masktrail.patch import Patch
from scenes import background, ball_frame, ball_row, draw_ball, iou


@pytest.fixture(scope="module")
def parts():
    with Tracker(detector="none") as tracker:
        yield tracker.parts


def counting(parts, **settings):
    """A tracker, and the number of objects that its network is asked for in each call."""
    asked = []

    def propagate(image, search):
        asked.append(len(search.rows))
        return parts.propagator.propagate(image, search)

    counted = replace(parts, propagator=Wrapped(parts.propagator, propagate=propagate))
    return Tracker(detector="none", parts=counted, settings=settings), asked


@pytest.mark.parametrize(("tolerance", "passes"), [(0.15, range(1, 10)), (0, [29])])
def test_a_slow_object_follows_its_pixels_between_passes(parts, tolerance, passes):
    tracker, asked = counting(parts, **{"masks.flow_tolerance": tolerance})
    for n in range(30):
        image, mask = ball_frame(100 + n)
        result = tracker.step(image, n / 30, None if n else [ball_row(100)])
        assert iou(result.masks[0], mask) > 0.85
    assert sum(asked) in passes


def four_balls(n):
    """A frame, its masks and its detections. The last ball drifts out of the frame."""
    image, places = background(), [(60 + n, 60), (200 - n, 60), (60, 170 - n), (320 + n, 170)]
    colours = [(30, 40, 230), (230, 60, 30), (30, 220, 40), (20, 220, 240)]
    masks = [
        draw_ball(image, *place, colour) for place, colour in zip(places, colours, strict=True)
    ]
    return image, masks, [ball_row(*place) for place in places]


def track_balls(tracker, frames, rate):
    for n in frames:
        image, masks, rows = four_balls(n)
        result = tracker.step(image, n / rate, None if n % 4 else rows)
        assert result.ids.tolist() == [1, 2, 3, 4]
        assert min(map(iou, result.masks, masks)) > 0.75
        yield result


@pytest.mark.parametrize(
    ("rate", "settings", "share"),
    [(30, {}, 0.75), (60, {}, 0.75), (25, {}, 0), (30, {"masks.hold_for": 0}, 0), (np.inf, {}, 0)],
)
def test_calm_masks_are_held_only_on_a_fast_stream(parts, monkeypatch, rate, settings, share):
    tracker, held, make = counting(parts, **settings)[0], [], Held.of
    list(track_balls(tracker, range(9), rate))
    monkeypatch.setattr(Held, "of", lambda *given: held.append(given) or make(*given))
    list(track_balls(tracker, range(9, 25), rate))
    assert len(held) == share * 16 * 4


@pytest.mark.parametrize("pause", range(9, 13))
def test_held_masks_go_on_alike_after_a_restart(parts, tmp_path, pause):
    first, second = counting(parts)[0], counting(parts)[0]
    list(track_balls(first, range(pause), 30))
    first.save(tmp_path / "state")
    second.load(tmp_path / "state")
    runs = [track_balls(tracker, range(pause, 16), 30) for tracker in (first, second)]
    for ours, theirs in zip(*runs, strict=True):
        assert np.array_equal(ours.id_map, theirs.id_map)
        assert np.array_equal(ours.boxes, theirs.boxes)


@pytest.mark.parametrize("seed", range(20))
def test_a_held_mask_is_the_last_one_moved_and_cut_to_the_frame(seed):
    random, source = np.random.default_rng(seed), SimpleNamespace(confidence=0.9, quality=0.8)
    mask = np.zeros((12, 16), bool)
    mask[2:9, 3:12] = random.random((7, 9)) > 0.4
    across, down = way = random.integers(-13, 14, 2)
    wanted = np.pad(mask, 13)[13 - down :, 13 - across :][:12, :16]
    held, found = Held.of(Patch.around(mask), way + 0.3, mask.shape, source), np.zeros_like(mask)
    if held:
        found[held.patch.window] = held.patch.mask
    assert np.array_equal(found, wanted)
    assert bool(held) == wanted.any()


def test_a_hidden_object_is_seldom_looked_for_and_still_found(parts):
    tracker, asked = counting(parts)
    tracker.step(ball_frame(100)[0], 0, [ball_row(100)])
    for n in range(1, 17):
        assert not len(tracker.step(background(), n / 32))
    assert sum(asked) == 4
    results = [tracker.step(ball_frame(100)[0], n / 32) for n in range(17, 21)]
    assert results[-1].ids.tolist() == [1]


def test_a_hidden_object_is_found_when_times_stand_still(parts):
    tracker = counting(parts)[0]
    tracker.step(ball_frame(100)[0], 0, [ball_row(100)])
    assert not len(tracker.step(background(), 0))
    assert tracker.step(ball_frame(100)[0], 0).ids.tolist() == [1]


def test_no_mask_stays_after_a_cut(demo_frames):
    with Tracker(classes=["person"]) as tracker:
        before = [tracker.step(frame) for frame in demo_frames[:2]][-1]
        other_shot = np.ascontiguousarray(255 - demo_frames[2])
        after = tracker.step(other_shot, detections=[])
    assert len(before) > 2
    assert not len(after)
    assert {event.id for event in after.events if event.type == "lost"} == set(before.ids)


def test_models_without_a_thin_stm_give_nearly_the_same_masks(demo_frames, tmp_path):
    shutil.copytree(
        SHIPPED, tmp_path / "own", ignore=shutil.ignore_patterns("thin", "detr", "sam*")
    )
    masks = []
    for settings in ({}, {"models": tmp_path / "own"}):
        with Tracker(classes=["person"], settings=settings) as tracker:
            masks.append([tracker.step(frame) for frame in demo_frames[:4]][-1].id_map > 0)
    assert 0.8 < iou(*masks) < 1
