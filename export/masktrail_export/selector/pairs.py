"""Record the pairs of masks that the tracker really has to choose between."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image
from masktrail.masks.propagator import Propagator
from masktrail.masks.selection import Pair, Selector, detected_changes_less, selector_inputs
from masktrail.patch import Patch
from masktrail.tracker import Tracker

_SAME_OBJECT_IOU = 0.4

Examples = dict[str, Array]  # Selector Net's inputs, "ious" (N, 2) and the area criterion's "area"


@dataclass(frozen=True)
class Shot:
    image: Image
    time: float
    detections: Floats | None  # rows, as `Tracker.step` takes them
    truth: list[Patch]
    foreign: list[Patch] = field(default_factory=list)  # masks from an unrelated model


def objects_of(ids: Array) -> list[Patch]:
    return [Patch.around(ids == number) for number in np.unique(ids[(ids > 0) & (ids < 255)])]


def record_pairs(tracker: Tracker, shots: Iterable[Shot], choose: Selector) -> list[Examples]:
    """Track the shots while `choose` does the selecting."""
    recorder = _Recorder(choose, tracker.parts.propagator)
    tracker.parts = replace(tracker.parts, selector=recorder)
    tracker.reset()
    for shot in shots:
        recorder.shot = shot
        tracker.step(shot.image, shot.time, shot.detections)
    return recorder.examples


def joined(examples: Sequence[Examples]) -> Examples:
    return {name: np.concatenate([part[name] for part in examples]) for name in examples[0]}


class _Recorder:
    shot: Shot

    def __init__(self, choose: Selector, propagator: Propagator) -> None:
        self._choose, self._propagator = choose, propagator
        self.examples: list[Examples] = []

    def __call__(self, pairs: Sequence[Pair]) -> Bools:
        for pair in (*pairs, *filter(None, map(self._with_foreign_mask, pairs))):
            masks = pair.propagated.patch, pair.detected.patch
            ious = np.array([[mask.iou(true) for mask in masks] for true in self.shot.truth])
            if ious.size and ious.max() >= _SAME_OBJECT_IOU:
                outcome = {"ious": ious[ious.sum(axis=1).argmax()][None]}
                outcome["area"] = detected_changes_less([pair])
                self.examples.append(selector_inputs([pair]) | outcome)
        return self._choose(pairs)

    def _with_foreign_mask(self, pair: Pair) -> Pair | None:
        own = pair.detected.patch
        patch = max(self.shot.foreign, key=own.iou, default=None)
        if patch is None or own.iou(patch) < _SAME_OBJECT_IOU:
            return None
        mask = np.zeros(self.shot.image.shape[:2], bool)
        mask[patch.window] = patch.mask
        foreign = self._propagator.adopt(self.shot.image, mask, len(pair.detected.crop))
        return replace(pair, detected=replace(foreign, box=pair.detected.box))
