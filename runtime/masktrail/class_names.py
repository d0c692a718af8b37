"""From a track's class to its label."""

from collections.abc import Sequence

UNNAMED = -1  # the class of an object added by hand


class ClassNames:
    """The detector's classes count up from 0. Those that it does not know count down from -1."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels, self._foreign = labels, ["object"]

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
