"""Underexposed video."""

import numpy as np

from masktrail import Tracker
from masktrail.masks.exposure import exposed
from scenes import iou


def test_only_crops_without_highlights_are_brightened():
    lit = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    dim, spotlit = lit // 6, lit // 6
    dim[:4, :4] = 255  # a distant lamp
    spotlit[20:40, 20:40] = 220
    crops = exposed(np.array([lit, spotlit, np.zeros_like(lit), dim]))
    assert np.array_equal(crops[:3], [lit, spotlit, np.zeros_like(lit)])
    assert 0.7 < crops[3].mean() / lit.mean() < 1.2


def test_a_dim_frame_gets_nearly_the_masks_of_a_lit_one(demo_frames):
    with Tracker(classes=["person"]) as tracker:
        lit = tracker.step(demo_frames[0])
        tracker.reset()
        rows = [[*box, 0.9, 0] for box in lit.boxes]
        dim = tracker.step(np.rint(demo_frames[0] / 8).astype(np.uint8), detections=rows)
    assert len(lit) > 2
    assert iou(lit.id_map > 0, dim.id_map > 0) > 0.93
