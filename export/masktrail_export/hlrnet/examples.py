"""Labelled images, whoever labelled them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats, Ints
from masktrail.detectors.labels import wanted_classes
from masktrail.errors import InputError

HELD_OUT_SHARE = 0.125


@dataclass(frozen=True)
class Example:
    path: Path
    size: tuple[int, int]  # width and height, upright
    boxes: Floats  # (N, 4), corners
    classes: Ints  # (N,)
    unsure: Floats  # (M, 4), crowds and doubts: neither object nor background


@dataclass(frozen=True)
class Examples:
    labels: Sequence[str]
    training: Sequence[Example]
    held_out: Sequence[Example]

    def counts(self) -> Ints:
        """The training boxes of each class."""
        classes = np.concatenate([np.empty(0, int), *(item.classes for item in self.training)])
        return np.bincount(classes, minlength=len(self.labels))

    def narrowed(self, classes: Sequence[str] | None) -> "Examples":
        """Only these classes, or all that can be learnt. The others become background."""
        kept, present = wanted_classes(self.labels, classes), self.counts() > 0
        if classes and (missing := np.flatnonzero(kept & ~present)).size:
            raise InputError(f"there is no {self.labels[missing[0]]!r} to train on")
        if not present.any():
            raise InputError("there is no box to train on")
        kept &= present
        numbers = kept.cumsum() - 1

        def narrow(item: Example) -> Example:
            rows = kept[item.classes]
            return replace(item, boxes=item.boxes[rows], classes=numbers[item.classes[rows]])

        labels = [*compress(self.labels, kept)]
        training, held_out = [*map(narrow, self.training)], [*map(narrow, self.held_out)]
        if any(len(item.boxes) for item in held_out):
            return Examples(labels, training, held_out)
        return hold_out_last(labels, training + held_out)


def hold_out_last(labels: Sequence[str], examples: Sequence[Example]) -> Examples:
    """Set aside the end, as far back as it takes to hold its share of the boxes."""
    totals = np.cumsum([len(item.boxes) for item in examples])
    if np.count_nonzero(np.diff(totals, prepend=0)) < 2:
        raise InputError("at least two images must have a box: one to train on, one to score")
    cut = np.searchsorted(totals, (1 - HELD_OUT_SHARE) * totals[-1], side="right")
    cut = max(cut, np.flatnonzero(totals)[0] + 1)
    return Examples(labels, examples[:cut], examples[cut:])
