"""What the back ends on the CPU have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from masktrail.arrays import Array, Ints
from masktrail.backends.base import Form, Port, Precision, Shape, Tensor, square_of


class CpuRunner(ABC):
    inputs: dict[str, Port]
    outputs: dict[str, Port]
    metadata: dict[str, str]

    @abstractmethod
    def prepare(self, shapes: Mapping[str, Shape]) -> None: ...

    @abstractmethod
    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]: ...

    def run_all(
        self, batches: Iterable[Mapping[str, Any]], keep: str | None = None
    ) -> list[dict[str, Any]]:
        return [self.run(batch) for batch in batches]

    @abstractmethod
    def close(self) -> None: ...


class HostBank:
    def __init__(self, objects: int, slots: int, entry: Shape) -> None:
        self._entries = np.zeros((objects, slots, *entry), np.float32)

    def read(self, rows: Ints, tokens: int) -> Array:
        return self._entries[rows, :, :tokens]

    def fetch(self, row: int, tokens: int) -> Array:
        return self._entries[row, :, :tokens].copy()

    def write(self, row: int, slots: list[int], entry: Tensor) -> None:
        self._entries[row, slots, : entry.shape[0]] = entry

    def resample(self, row: int, side: int, picks: Ints) -> None:
        slots = self._entries[row]
        slots[:, : len(picks) ** 2] = slots[:, square_of(picks, side)]

    def close(self) -> None:
        pass


class CpuBackend(ABC):
    batch_pixels = 1 << 16  # larger batches are no faster, and their buffers would never be freed
    form: Form

    def __init__(self, precision: Precision) -> None:
        self.precision: Precision = "int8" if precision == "auto" else precision
        self._runners: WeakSet[CpuRunner] = WeakSet()

    def load(self, model: Path, threads: int = 1, *, reads_banks: bool = False) -> CpuRunner:
        runner = self._open(model, threads)
        self._runners.add(runner)
        return runner

    def allocate(self, objects: int, slots: int, entry: Shape) -> HostBank:
        return HostBank(objects, slots, entry)

    def close(self) -> None:
        while self._runners:
            self._runners.pop().close()

    @abstractmethod
    def _open(self, model: Path, threads: int) -> CpuRunner: ...
