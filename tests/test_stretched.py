"""Frames whose pixels are not square."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from masktrail import Tracker
from masktrail.boxes import box_iou
from masktrail.detections import Detections
from masktrail.detectors.closer import CloserLook
from masktrail.detectors.hlrnet import HlrNetDetector
from masktrail.detectors.stretched import detect_as_shown
from masktrail.frame import Frame
from masktrail.patch import NO_MASK, Patch
from scenes import iou


def test_more_people_are_found_in_squeezed_frames_if_their_shape_is_known(demo_frames):
    def boxes_in(image, aspect=1):
        tracker.reset()
        return next(tracker.run([Frame(0, 0, image, pixel_aspect=aspect)])).boxes

    overlaps = {1: [], 3: []}
    with Tracker(classes=["person"]) as tracker:
        for image in demo_frames[::20]:
            plain = boxes_in(image) / [3, 1, 3, 1]
            squeezed = cv2.resize(image, None, fx=1 / 3, fy=1, interpolation=cv2.INTER_AREA)
            for aspect, found in overlaps.items():
                found += box_iou(plain, boxes_in(squeezed, aspect)).max(axis=1, initial=0).tolist()
    assert np.mean(overlaps[3]) > 0.65 > np.mean(overlaps[1])


@pytest.mark.parametrize("aspect", [0.5, 12 / 11, 2])
def test_a_detectors_boxes_and_masks_come_back_in_stored_pixels(aspect):
    def detect(image):
        disc = Patch.around(image[..., 0] > 127)
        assert disc.mask.shape[1] / disc.mask.shape[0] == pytest.approx(1, abs=0.05)
        return Detections(np.array([disc.box] * 2), np.ones(2), np.zeros(2, int), (disc, NO_MASK))

    image = np.zeros((200, 300, 3), np.uint8)
    cv2.ellipse(image, (160, 90), (round(50 / aspect), 50), 0, 0, 360, (255, 255, 255), -1)
    found = detect_as_shown(SimpleNamespace(detect=detect), image, aspect)
    true, mask = image[..., 0] > 0, np.zeros(image.shape[:2], bool)
    mask[found.masks[0].window] = found.masks[0].mask
    assert found.boxes[0] == pytest.approx(Patch.around(true).box, abs=1.5)
    assert iou(mask, true) > 0.97
    assert not found.masks[1].area


@pytest.mark.parametrize("wrap", [lambda detector: detector, CloserLook])
def test_a_cameras_own_detector_sees_the_stored_pixels(wrap):
    class Watching(HlrNetDetector):
        def __init__(self):
            self.labels, self.spacing, self.shapes = ["person"], 3, []

        def detect(self, image):
            self.shapes.append(image.shape)
            return Detections.from_rows([])

    detector = Watching()
    detect_as_shown(wrap(detector), np.zeros((40, 30, 3), np.uint8), 2)
    assert detector.shapes == [(40, 30, 3)]
