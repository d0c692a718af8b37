"""How a frame's crop pixels are shared among the objects."""

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.boxes import box_iou
from masktrail.crops import choose_sizes, revise_sizes
from masktrail.masks.settings import MaskSettings

_UNREST_RATE = 0.2
_MOST_UNREST = 0.3
_NEED_BY_UNREST = 6.0
_SAME_PLACE_IOU = 0.4
_FEW = 4  # fewer objects share the pixels of this many
_MOST_LUXURY = 3.0


class CropBudget:
    """When pixels are short, masks that move or change get them first: still ones seldom stray."""

    def __init__(self, settings: MaskSettings, rows: int) -> None:
        self._settings = settings
        self.detail = 1.0  # the share of crop pixels to use; a live stream lowers it under load
        self.unrest = np.zeros(rows)  # 1 less the usual IoU of a mask with the one before
        # Replaced as one, since a live stream's detector reads them from its own thread.
        self._boxes_and_needs: tuple[Floats, Floats] = np.zeros((0, 4)), np.zeros(0)

    def note(self, rows: list[int], overlaps: Floats) -> None:
        self.unrest[rows] += _UNREST_RATE * (1 - overlaps - self.unrest[rows])

    def for_tracks(self, rows: Ints, boxes: Floats, sizes: Ints) -> Ints:
        """Their crop sizes, changed only where they have to be."""
        needs = 1 + _NEED_BY_UNREST * np.minimum(self.unrest[rows], _MOST_UNREST)
        self._boxes_and_needs = boxes, needs
        return revise_sizes(sizes, boxes, *self._means(len(rows)), needs)

    def for_boxes(self, boxes: Floats) -> Ints:
        known, needs = self._boxes_and_needs
        needs = (needs * (box_iou(boxes, known) > _SAME_PLACE_IOU)).max(axis=1, initial=1)
        return choose_sizes(boxes, *self._means(max(len(boxes), len(known))), needs)

    def wealth(self, count: int) -> float:
        """What each of so many objects can afford: 1 as usual, more for a few, less under load."""
        return self.detail * min(max(_FEW / max(count, 1), 1), _MOST_LUXURY)

    def _means(self, count: int) -> tuple[float, float]:
        """The detail and the budget for so many objects."""
        settings = self._settings
        return settings.detail * self.wealth(count) ** 0.5, settings.budget * self.detail
