"""From a track's class to its label, and to the number by which the caller knows it."""

from collections.abc import Sequence

import numpy as np

from masktrail.record import Record

UNNAMED = -1  # the class of an object added by hand


class ClassNames:
    """The detector's classes count up from 0. Those that it does not know count down from -1."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels, self._foreign = labels, ["object"]
        self._numbers: dict[str, int] = {}  # that came with the caller's own labels

    def __getitem__(self, index: int) -> str:
        if index < 0:
            return self._foreign[-1 - index]
        return self._labels[index] if index < len(self._labels) else str(index)

    def index_of(self, label: str, usual: int) -> int:
        """The class of a label that was class `usual` with another, or the same, detector."""
        if usual >= UNNAMED and self[usual] == label:
            return usual
        if label in self._labels:
            return self._labels.index(label)
        if label not in self._foreign:
            self._foreign.append(label)
        return -1 - self._foreign.index(label)

    def adopt(self, label: str, number: int) -> int:
        """The class of a caller's label. `number_of` then gives the caller's number, if any."""
        if number >= 0:
            self._numbers[label] = number
        return self.index_of(label, number)

    def number_of(self, index: int) -> int:
        """Never negative: a label with no number of its own comes after the detector's."""
        usual = index if index >= 0 else len(self._labels) - 1 - index
        return self._numbers.get(self[index], usual)

    def dump(self) -> Record:
        return {
            "foreign": list(self._foreign),
            "numbered": list(self._numbers),
            "numbers": np.array(list(self._numbers.values()), np.int64),
        }

    def restore(self, saved: Record) -> None:
        self._foreign = list(saved["foreign"])
        self._numbers = dict(zip(saved["numbered"], saved["numbers"].tolist(), strict=True))
