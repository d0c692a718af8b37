"""A mask that is given by hand."""

import numpy as np
import pytest

from masktrail import Tracker
from scenes import ball_frame, iou


@pytest.fixture(scope="module")
def tracker():
    with Tracker(detector="none") as tracker:
        yield tracker


def test_the_state_keeps_its_crop_with_its_mask_and_place(tracker):
    """Other weights make their memory from this picture."""
    image, mask = ball_frame(100)
    tracker.reset()
    tracker.add(image, mask=mask)
    picture = tracker.dump()["masks"]["objects"]["0"]["memory"]["album"]["0"]
    assert iou(picture["mask"], picture["crop"][..., 2] > 155) > 0.9
    left, top, right, bottom = picture["place"] * np.tile(mask.shape[::-1], 2)
    assert ((left + right) / 2, (top + bottom) / 2) == pytest.approx((100.5, 120.5))


def test_it_is_reported_exactly_however_ragged(tracker):
    image, _ = ball_frame(100)
    chance = np.random.default_rng(0)
    for part in (np.s_[:], np.s_[:1, :1], np.s_[-3:, 7:], np.s_[31:200, 45:48]):
        mask = np.zeros(image.shape[:2], bool)
        mask[part] = chance.random(mask[part].shape) < 0.7
        mask[part][0, 0] = True
        tracker.reset()
        tracker.add(image, mask=mask)
        assert np.array_equal(tracker.step(image).masks, mask[None])
