"""Detection in frames whose pixels are not square, as many NVRs record them."""

from dataclasses import replace
from typing import cast

import cv2
import numpy as np

from masktrail.arrays import Floats, Image
from masktrail.detections import Detections
from masktrail.detectors.base import Detector
from masktrail.detectors.closer import is_cameras_own
from masktrail.detectors.pasting import pasted
from masktrail.patch import Patch


def detect_as_shown(detector: Detector, image: Image, pixel_aspect: float) -> Detections:
    """The detector sees the shapes that a player shows. Its answer is in the stored pixels."""
    if pixel_aspect == 1 or is_cameras_own(detector):  # that has learnt from stored pixels
        return detector.detect(image)
    stored = np.array(image.shape[1::-1])
    shown = np.ceil(stored * pixel_aspect ** np.array([0.5, -0.5])).astype(int)
    found = detector.detect(cast(Image, cv2.resize(image, shown.tolist())))
    scale, frame = np.tile(stored / shown, 2), np.array([0, 0, *stored])
    masks = found.masks and tuple(_scaled(mask, scale, frame) for mask in found.masks)
    boxes = np.minimum(found.boxes * scale, np.tile(stored, 2)).astype(found.boxes.dtype)
    return replace(found, boxes=boxes, masks=masks)


def _scaled(patch: Patch, scale: Floats, frame: Floats) -> Patch:
    return pasted(patch.mask - np.float32(0.5), patch.box * scale, frame) if patch.area else patch
