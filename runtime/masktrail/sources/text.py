"""Text files that users hand in."""

import os
from collections.abc import Iterator
from pathlib import Path

from masktrail.errors import InputError
from masktrail.limits import MAX_FILE_BYTES, MAX_LINE_LENGTH, check_file_size

BLOCK = 1 << 18  # characters


def read_text(path: Path, most_bytes: int = MAX_FILE_BYTES) -> str:
    return "".join(_read_blocks(path, most_bytes))


def read_lines(path: Path) -> Iterator[list[str]]:
    """A few thousand lines at a time, so that a long file is never in memory whole."""
    unfinished = ""
    for block in _read_blocks(path, MAX_FILE_BYTES):
        lines = (unfinished + block).split("\n")
        if len(lines[0]) > MAX_LINE_LENGTH:
            raise InputError(f"{path} has a line of more than {MAX_LINE_LENGTH:,} characters")
        unfinished = lines.pop()
        yield lines
    yield [unfinished]


def _read_blocks(path: Path, most_bytes: int) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            check_file_size(os.fstat(file.fileno()).st_size, path, most_bytes)
            length = 0
            while block := file.read(BLOCK):
                length += len(block)
                check_file_size(length, path, most_bytes)  # a pipe states no size
                yield block
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text: save it as UTF-8") from None
