"""Text outputs, written in whole lines."""

from collections.abc import Callable, Iterable
from pathlib import Path
from threading import Lock

from masktrail.outputs.whole_file import WholeFile
from masktrail.outputs.writer import STANDARD_OUTPUT, Writer
from masktrail.result import Result

_STANDARD_OUTPUT_LOCK = Lock()  # a pipe takes a long line in pieces


class LineWriter(Writer):
    """A file, or standard output. It gets all of a frame's lines at once, or none of them."""

    def __init__(self, path: Path, lines_of: Callable[[Result], Iterable[str]]) -> None:
        self._lines_of = lines_of
        self._file = WholeFile(path)
        self._lock = _STANDARD_OUTPUT_LOCK if path == STANDARD_OUTPUT else Lock()

    def write(self, result: Result) -> None:
        text = "".join(f"{line}\n" for line in self._lines_of(result)).encode()
        with self._lock:
            self._file.write(text)
            self._file.settle()

    def close(self) -> None:
        self._file.close()
