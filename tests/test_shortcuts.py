"""What the tracker leaves out to be quick, and that the masks hold without it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from masktrail import Tracker
from masktrail.bench.stopwatch import Wrapped
from masktrail.models.store import SHIPPED
from scenes import background, ball_frame, ball_row, iou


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


def test_a_hidden_object_is_seldom_looked_for_and_still_found(parts):
    tracker, asked = counting(parts)
    tracker.step(ball_frame(100)[0], 0, [ball_row(100)])
    for n in range(1, 17):
        assert not len(tracker.step(background(), n / 32))
    assert sum(asked) == 4
    results = [tracker.step(ball_frame(100)[0], n / 32) for n in range(17, 21)]
    assert results[-1].ids.tolist() == [1]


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
