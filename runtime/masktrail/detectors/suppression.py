"""From a network's raw boxes to one box for each object."""

from dataclasses import replace

import cv2
import numpy as np

from masktrail.arrays import Floats, Image, Ints
from masktrail.boxes import box_areas, box_intersections, box_sizes
from masktrail.detections import Detections


def corners(centres_and_sizes: Floats) -> Floats:
    centres, sizes = centres_and_sizes[:, :2], centres_and_sizes[:, 2:]
    return np.concatenate([centres - sizes / 2, centres + sizes / 2], axis=1)


def inside_frame(found: Detections, image: Image) -> Detections:
    """The boxes cut to the frame, without those that have nothing left."""
    height, width = image.shape[:2]
    boxes = found.boxes.clip(0, (width, height, width, height)).astype(np.float32)
    cut = replace(found, boxes=boxes, scores=found.scores.astype(np.float32))
    return cut[box_sizes(boxes).min(axis=1) > 0]


def without_duplicates(found: Detections, max_overlap: float) -> Detections:
    return found[distinct_boxes(found, max_overlap)]


def distinct_boxes(found: Detections, max_overlap: float) -> Ints:
    """What non-maximum suppression within each class keeps; the best come first."""
    rectangles = np.concatenate([found.boxes[:, :2], box_sizes(found.boxes)], axis=1)
    kept = cv2.dnn.NMSBoxesBatched(
        rectangles.tolist(), found.scores.tolist(), found.classes.tolist(), 0, max_overlap
    )
    return np.array(kept, np.int64)


def without_groups(found: Detections) -> Detections:
    """Drop a box that is drawn around several objects of its class, each of a higher score."""
    areas = box_areas(found.boxes)
    shared = box_intersections(found.boxes, found.boxes)
    members = (
        (shared > 0.8 * areas)
        & (found.classes == found.classes[:, None])
        & (found.scores > found.scores[:, None])
    )
    is_filled = (shared * members).sum(axis=1) > 0.5 * areas
    return found[~(is_filled & (members.sum(axis=1) >= 2))]
