"""The window around an object, the size of its crop, and cutting it from the frame."""

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Ints
from masktrail.boxes import box_areas, box_sizes
from masktrail.patch import Patch

MARGIN_SHARE = 0.35  # of the root of the box's area, on every side
MARGIN_PIXELS = 8.0
CROP_SIZES = (64, 96, 128, 192, 256)

_SIZES = np.array(CROP_SIZES)
_SHRINKING = np.append(0.93 ** np.arange(40), 0)
_SLACK = 1.2
_CORNER = np.array([0, 1, 0, 1])  # x and y for both corners of a box


def windows_around(boxes: Floats) -> Floats:
    margins = MARGIN_SHARE * np.sqrt(box_areas(boxes)) + MARGIN_PIXELS
    windows: Floats = boxes + margins[:, None] * (-1, -1, 1, 1)
    return windows


def choose_sizes(boxes: Floats, detail: float, budget: float, needs: Floats | float = 1.0) -> Ints:
    """A crop size for each box: `detail` crop pixels to a frame pixel, or fewer.

    Crops lose detail until together they hold at most `budget` pixels. One with twice the need
    of another keeps twice its detail.
    """
    sides = (
        np.sqrt(box_areas(windows_around(boxes)))
        * detail
        * np.minimum(_SHRINKING[:, None] * needs, 1)
    )
    options = _SIZES[np.maximum(np.searchsorted(_SIZES, sides, "right") - 1, 0)]
    affordable = (options**2).sum(axis=1) <= budget
    sizes: Ints = options[affordable.argmax() if affordable.any() else -1]
    return sizes


def revise_sizes(
    sizes: Ints, boxes: Floats, detail: float, budget: float, needs: Floats | float = 1.0
) -> Ints:
    """Keep the sizes that are nearly right, since each change blurs an object's memory."""
    smallest = choose_sizes(boxes, detail / _SLACK, budget / _SLACK, needs)
    largest = choose_sizes(boxes, detail * _SLACK, budget * _SLACK, needs)
    fitting = (sizes >= smallest) & (sizes <= largest)
    if fitting.all():
        return sizes
    wanted = np.where(fitting, sizes, choose_sizes(boxes, detail, budget, needs))
    # One step at a time: the network may not know its object again at twice the scale.
    rank = _SIZES.searchsorted(sizes)
    below, above = _SIZES.take([rank - 1, rank + 1], mode="clip")
    return np.where(sizes > 0, wanted.clip(below, above), wanted)


def cut(
    image: Array, window: Floats, size: tuple[int, int], interpolation: int = cv2.INTER_LINEAR
) -> Array:
    """The window's pixels, stretched to a width and height; 0 outside the image."""
    x1, y1, x2, y2 = window.tolist()
    across, down = (x2 - x1) / size[0], (y2 - y1) / size[1]
    source = np.array([[across, 0, x1 + across / 2 - 0.5], [0, down, y1 + down / 2 - 0.5]])
    return cv2.warpAffine(image, source, size, flags=interpolation | cv2.WARP_INVERSE_MAP)


def cut_mask(patch: Patch, window: Floats, size: tuple[int, int]) -> Bools:
    """The same for a mask."""
    return cut(patch.mask * np.uint8(255), window - np.tile(patch.box[:2], 2), size) > 127


def to_window(boxes: Floats, windows: Floats) -> Floats:
    """Boxes in units that run from 0 to 1 across their windows."""
    return (boxes - windows[..., _CORNER]) / box_sizes(windows)[..., _CORNER]


def from_window(boxes: Floats, windows: Floats) -> Floats:
    return boxes * box_sizes(windows)[..., _CORNER] + windows[..., _CORNER]


def filled(boxes: Floats, size: int) -> Array:
    """(N, size, size) uint8: 1 where a pixel's centre is inside a box given from 0 to 1."""
    ticks = (np.arange(size) + 0.5) / size
    inside = (ticks >= boxes[:, :2, None]) & (ticks < boxes[:, 2:, None])
    rectangles: Array = (inside[:, :1] & inside[:, 1, :, None]).view(np.uint8)
    return rectangles
