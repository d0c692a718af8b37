"""What every output offers."""

import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Protocol

from masktrail.result import Result

STANDARD_OUTPUT = Path("-")


class Writer(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None:
        """Leave a valid output that holds every result written."""


class LineWriter:
    """A text file, or standard output. It is flushed after each frame, for readers that follow."""

    def __init__(self, path: Path, lines_of: Callable[[Result], Iterable[str]]) -> None:
        self._lines_of = lines_of
        self._owns_file = path != STANDARD_OUTPUT
        self._file = path.open("w", encoding="utf-8") if self._owns_file else sys.stdout

    def write(self, result: Result) -> None:
        self._file.write("".join(f"{line}\n" for line in self._lines_of(result)))
        self._file.flush()

    def close(self) -> None:
        if self._owns_file:
            self._file.close()
