"""The contract that every back end keeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from masktrail.arrays import Array, Ints

Precision = Literal["fp32", "int8"]


@dataclass(frozen=True)
class Port:
    """An input or output of a graph."""

    shape: tuple[int | None, ...]  # None for a size that is free
    dtype: str  # as NumPy names it


class Runner(Protocol):
    """One loaded graph. It holds no stream state, and threads may share it."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    metadata: dict[str, str]

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Inputs are left untouched; the caller owns the outputs."""


class Bank(Protocol):
    """Preallocated float32 storage of shape (objects, slots, tokens, width)."""

    def read(self, rows: Ints, tokens: int) -> Array:
        """The first tokens of all slots of these objects, to be given to a runner."""

    def fetch(self, row: int, tokens: int) -> Array:
        """The first tokens of all slots of one object, as a new array on the host."""

    def write(self, rows: Ints, slots: Ints, entries: Array) -> None:
        """Put entries[i] at the start of slot slots[i] of object rows[i]."""


class Backend(Protocol):
    name: str
    precision: Precision  # of the models that offer it; the others run in fp32

    def load(self, model: Path, threads: int = 1) -> Runner:
        """Load a complete ONNX file."""

    def allocate(self, objects: int, slots: int, entry: tuple[int, ...]) -> Bank: ...
