"""Where masks compete for the pixels of a frame."""

from collections.abc import Collection, Mapping

import cv2
import numpy as np

from masktrail.arrays import Array
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.patch import Patch
from masktrail.state.record import Record


class Canvas:
    """One owner for each pixel. Only the parts that masks touch are ever visited."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.owners: Array = np.zeros(size, np.uint16)  # the owner's row plus 1
        self._bids: Array = np.zeros(size, np.uint8)
        self._used: list[tuple[slice, slice]] = []

    def paint(
        self,
        candidates: Mapping[int, Candidate],
        favoured: Collection[int] = (),
        yielding: Collection[int] = (),
    ) -> dict[int, Patch]:
        """Replace what is on the canvas, and give each row the pixels that it won.

        The strongest claim wins, weighted by confidence; favoured rows bid above all others,
        and yielding rows below their like.
        """
        for window in self._used:
            self.owners[window] = self._bids[window] = 0
        self._used = []
        for row, candidate in candidates.items():
            self.add(row, candidate, row in favoured, row in yielding)
        return {
            row: Patch.around(self.owners[item.patch.window] == row + 1, *item.placed[:2])
            for row, item in candidates.items()
        }

    def add(self, row: int, candidate: Candidate, favoured: bool, yielding: bool = False) -> None:
        claims, window = candidate.placed[2], candidate.patch.window
        if not claims.size:
            return
        weight = 0 if yielding else 0.98 * candidate.confidence
        floor = 1 + EVEN_ODDS * favoured + (not yielding)
        bids = cv2.addWeighted(claims, weight, claims, 0, floor - weight * EVEN_ODDS)
        won = candidate.patch.mask & (bids > self._bids[window])
        np.copyto(self._bids[window], bids, where=won)
        np.copyto(self.owners[window], row + 1, where=won)
        self._used.append(window)

    def owned(self, row: int, patch: Patch) -> int:
        """How many of the patch's pixels are this row's."""
        return int(np.count_nonzero(patch.mask & (self.owners[patch.window] == row + 1)))

    def resized(self, size: tuple[int, int]) -> "Canvas":
        canvas = Canvas(size)
        canvas.owners = cv2.resize(self.owners, size[::-1], interpolation=cv2.INTER_NEAREST)
        canvas._used = [(slice(0, size[0]), slice(0, size[1]))]
        return canvas

    def dump(self) -> Record:
        """Only the used parts, so that a large frame makes no large file."""
        return {
            str(index): {
                "corner": np.array([rows.start, columns.start]),
                "owners": self.owners[rows, columns].copy(),
                "bids": self._bids[rows, columns].copy(),
            }
            for index, (rows, columns) in enumerate(self._used)
        }

    def restore(self, saved: Record) -> None:
        for part in saved.values():
            (top, left), (height, width) = part["corner"].tolist(), part["owners"].shape
            window = slice(top, top + height), slice(left, left + width)
            self.owners[window], self._bids[window] = part["owners"], part["bids"]
            self._used.append(window)
