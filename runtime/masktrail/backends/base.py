"""The contract that every back end keeps."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from masktrail.arrays import Array, Ints
from masktrail.errors import InputError

# "int8-qdq" is what "int8" means on a GPU. The CPU only emulates it and "fp16", to measure them.
Precision = Literal["auto", "fp32", "fp16", "int8", "int8-qdq"]
# Of an ONNX file.
Form = Literal["plain", "integer", "qdq", "emulated-half", "emulated-qdq"]
Shape = tuple[int, ...]


class UnavailableError(InputError):
    """This machine lacks something that a back end needs."""


@dataclass(frozen=True)
class Port:
    """An input or output of a graph."""

    shape: tuple[int | None, ...]  # None for a size that is free
    dtype: str  # as NumPy names it


class Tensor(Protocol):
    """An array that may lie on a device. `np.asarray` fetches it, at the price of a wait."""

    @property
    def shape(self) -> Shape: ...

    def __array__(self) -> Array: ...


class Runner(Protocol):
    """One loaded graph. It holds no stream state, and threads may share it."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]
    metadata: dict[str, str]

    def prepare(self, shapes: Mapping[str, Shape]) -> None:
        """Get ready for inputs of these shapes and for all smaller batches.

        Other shapes work too, but on a GPU their first run may take minutes.
        """

    def run(self, inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Inputs are left untouched; the caller owns the outputs."""

    def run_all(
        self, batches: Iterable[Mapping[str, Any]], keep: str | None = None
    ) -> list[dict[str, Any]]:
        """Run several batches, of any shapes, for the price of one wait.

        An input is an array, or what a bank read. The output named `keep` stays where it was
        made, as a sequence with a Tensor for each item; it is valid for as long as it is held.
        """


class Bank(Protocol):
    """Preallocated float32 storage of shape (objects, slots, tokens, width).

    An object may use fewer tokens, but as many in each of its slots.
    """

    def read(self, rows: Ints, tokens: int) -> Tensor:
        """All slots of these objects, to be given to a runner before they are written again."""

    def fetch(self, row: int, tokens: int) -> Array:
        """All slots of one object, as a new array on the host."""

    def write(self, row: int, slots: list[int], entry: Tensor) -> None:
        """Put one entry, (tokens, width), into each of these slots."""

    def resample(self, row: int, side: int, picks: Ints) -> None:
        """Take each slot as a square of tokens, and leave it these lines and columns."""

    def close(self) -> None:
        """Free the device's memory now. Dropping the bank does so too."""


class Backend(Protocol):
    name: str
    precision: Precision  # never "auto"; of the models that offer it, the others run in fp32
    form: Form  # in which it wants those models
    batch_pixels: int  # the most that are worth running at once

    @property
    def host(self) -> "Backend":
        """The CPU, for networks that are too small or too seldom run to gain from a GPU."""

    def load(self, model: Path, threads: int = 1, *, reads_banks: bool = False) -> Runner:
        """Load a complete ONNX file."""

    def allocate(self, objects: int, slots: int, entry: Shape) -> Bank: ...

    def close(self) -> None:
        """Free its graphs, and its banks on a device. Dropping them all does so too."""


def square_of(picks: Ints, side: int) -> Ints:
    """The tokens that lie on these lines and columns of a square."""
    return (picks[:, None] * side + picks).ravel()
