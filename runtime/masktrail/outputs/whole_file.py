"""A file that a full disk can't leave with half a record."""

import os
from contextlib import suppress
from pathlib import Path

from masktrail.outputs.writer import STANDARD_OUTPUT


class WholeFile:
    """Unbuffered. A failure stops all writing, and is raised by the next `settle`.

    FFmpeg writes through it too, which keeps a stalled disk from holding the GIL.
    """

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        if path == STANDARD_OUTPUT:
            self._file = os.fdopen(1, "wb", buffering=0, closefd=False)
        else:
            self._file = path.open("wb", buffering=0)
        self._whole_size: int | None = None  # while a record is being written: the size before it
        self._failure: OSError | None = None

    def write(self, data: bytes) -> int:
        if self._whole_size is None:
            self._whole_size = os.fstat(self._file.fileno()).st_size
        rest = memoryview(data)
        while rest and not self._failure:
            try:
                rest = rest[os.write(self._file.fileno(), rest) :]
            except OSError as error:
                self._failure = error
        return len(data)

    def settle(self) -> None:
        """End a record. If it did not fit, take it back and raise why."""
        size, self._whole_size = self._whole_size, None
        if self._failure and size is not None:
            with suppress(OSError):  # a pipe takes nothing back
                self._file.truncate(size)
            raise self._failure

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._file.seek(offset, whence)

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        self._file.close()
