"""Put ids and masks on the boxes of a detector that you already have.

python examples/own_detector.py demo last-frame.jpg
"""

import sys

import cv2
import numpy as np

from masktrail import Tracker, draw_overlay, read_frames

LABELS = ["upright", "wide"]  # your detector's class names: a list, or a dict by class number
background = cv2.createBackgroundSubtractorMOG2()


def detect(frame: cv2.typing.MatLike) -> list[list[float]]:
    """Yours goes here: rows of x1, y1, x2, y2, score, class. This one finds whatever moves."""
    moving = (cv2.medianBlur(background.apply(frame), 7) == 255).astype(np.uint8)
    blobs = cv2.connectedComponentsWithStats(moving)[2][1:].tolist()
    return [[x, y, x + w, y + h, 0.9, int(w > h)] for x, y, w, h, area in blobs if area > 400]


source, picture = sys.argv[1:]
with Tracker(detector="none", labels=LABELS) as tracker:
    for frame, time in read_frames(source):
        # On frames that your detector skips, give detections=None: the masks go on without it.
        result = tracker.step(frame, time, detections=detect(frame))
        for object_id, label, mask in zip(result.ids, result.labels, result.masks, strict=True):
            print(f"frame {result.frame}: {label} {object_id} has {mask.sum()} pixels")
cv2.imwrite(picture, draw_overlay(result))
