"""A second look at the part of the frame where the small objects are."""

from dataclasses import replace

import numpy as np

from masktrail.arrays import Bools, Floats, Image, Ints
from masktrail.boxes import box_areas, box_intersections, box_iou
from masktrail.detections import Detections
from masktrail.detectors.base import Detector
from masktrail.detectors.hlrnet import HlrNetDetector
from masktrail.detectors.settings import DetectorSettings

_SHARE = 0.4  # of the frame's width and height that the window takes
_SMALL = 0.14  # the root of a box's share of the frame
_EDGE = 0.015  # of the window; a box that comes nearer to its edge may be cut off
_PLACES = 9  # of the window, along each side
_SAME_IOU = 0.5
_PART = 0.8  # a box with this share inside another is a part of that object
_SURE = 0.5


class CloserLook:
    """Any detector, with a second pass on an enlarged window."""

    def __init__(self, detector: Detector) -> None:
        self.detector = detector
        self.labels, self.spacing = detector.labels, detector.spacing

    def detect(self, image: Image) -> Detections:
        first = self.detector.detect(image)
        size = np.array(image.shape[1::-1])
        window = choose_window(first, size)
        if window is None:
            return first
        x1, y1, x2, y2 = window.tolist()
        second = self.detector.detect(np.ascontiguousarray(image[y1:y2, x1:x2]))
        return merged(first, _moved(second, x1, y1), window, size)


def with_time_to_spare(detector: Detector, settings: DetectorSettings) -> Detector:
    """What to run in place of the detector that these settings opened, when there is time."""
    # A camera's own detector has learnt its objects at one size only.
    if settings.closer != "auto" or is_cameras_own(detector):
        return detector
    return CloserLook(detector)


def is_cameras_own(detector: Detector) -> bool:
    inner = detector.detector if isinstance(detector, CloserLook) else detector
    return isinstance(inner, HlrNetDetector)


def choose_window(found: Detections, size: Ints) -> Ints | None:
    """The window that holds the most small objects, or None if there is no sign of any."""
    small = found[_are_small(found.boxes, size)]
    sides = np.ceil(size * _SHARE).astype(int)
    across, down = np.linspace(0, size - sides, _PLACES).round().astype(int).T
    starts = np.stack(np.meshgrid(across, down), axis=2).reshape(-1, 2)
    windows = np.hstack([starts, starts + sides])
    worths = np.array([small.scores @ _are_whole(small.boxes, one, size) for one in windows])
    if not worths.any():
        return None
    # The middle one of the best leaves room on every side, for objects that went unseen.
    best = windows[worths == worths.max()]
    middle: Ints = best[np.abs(best - best.mean(axis=0)).sum(axis=1).argmin()]
    return middle


def merged(first: Detections, second: Detections, window: Ints, size: Ints) -> Detections:
    """Both passes' objects, each once. Of the second, only small and whole ones count."""
    second = second[_are_small(second.boxes, size) & _are_whole(second.boxes, window, size)]
    large = first[~_are_small(first.boxes, size) & (first.scores >= _SURE)]
    inside = box_intersections(second.boxes, large.boxes) > _PART * box_areas(second.boxes)[:, None]
    second = second[~(inside & (second.classes[:, None] == large.classes)).any(axis=1)]
    same = (box_iou(first.boxes, second.boxes) > _SAME_IOU) & (
        first.classes[:, None] == second.classes
    )
    closer_wins = first.scores[:, None] < second.scores
    both = _joined(
        first[~(same & closer_wins).any(axis=1)], second[~(same & ~closer_wins).any(axis=0)]
    )
    return both[np.argsort(-both.scores, kind="stable")]


def _are_small(boxes: Floats, size: Ints) -> Bools:
    return np.asarray(box_areas(boxes) < _SMALL**2 * size.prod())


def _are_whole(boxes: Floats, window: Ints, size: Ints) -> Bools:
    """Clear of the window's edges, but for those that are the frame's too."""
    margin = _EDGE * (window[2:] - window[:2])
    low = np.where(window[:2] > 0, window[:2] + margin, -np.inf)
    high = np.where(window[2:] < size, window[2:] - margin, np.inf)
    return np.asarray(((boxes[:, :2] > low) & (boxes[:, 2:] < high)).all(axis=1))


def _moved(found: Detections, x: int, y: int) -> Detections:
    masks = found.masks and tuple(replace(one, x=one.x + x, y=one.y + y) for one in found.masks)
    return replace(found, boxes=found.boxes + np.array([x, y, x, y], np.float32), masks=masks)


def _joined(first: Detections, second: Detections) -> Detections:
    return Detections(
        np.concatenate([first.boxes, second.boxes]),
        np.concatenate([first.scores, second.scores]),
        np.concatenate([first.classes, second.classes]),
        None if first.masks is None else first.masks + (second.masks or ()),
    )
