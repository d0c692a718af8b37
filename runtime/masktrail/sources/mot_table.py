"""MOTChallenge's text format, which detections, results and labels share."""

import math
import re
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats
from masktrail.errors import InputError
from masktrail.sources.text import read_text

FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, SCORE, CLASS = range(8)
LAYOUT = "frame, id, left, top, width, height, score"

# A header is skipped, unless one of these names shows that its column holds something else.
HEADER_NAMES = {
    **dict.fromkeys(("frame", "frameid"), FRAME),
    **dict.fromkeys(("id", "trackid"), ID),
    **dict.fromkeys(("x", "x1", "xmin", "left", "bbleft"), LEFT),
    **dict.fromkeys(("y", "y1", "ymin", "top", "bbtop"), TOP),
    **dict.fromkeys(("w", "width", "bbwidth"), WIDTH),
    **dict.fromkeys(("h", "height", "bbheight"), HEIGHT),
    **dict.fromkeys(("score", "conf", "confidence"), SCORE),
    **dict.fromkeys(("x2", "xmax", "right", "cx", "xcenter", "class", "label"), None),
}


def read_mot_table(path: Path) -> Floats:
    """(N, 8) in the file's order; frames count from 1. A missing score or class is 1."""
    rows: list[list[float]] = []
    first_text_line = None
    for number, line in enumerate(read_text(path).splitlines(), 1):
        cells = _split(line)
        if not cells or cells[0].startswith("#"):
            continue
        try:
            if rows or any(_is_number(cell) for cell in cells):
                rows.append(_parse_row(cells))
            elif not _is_header(cells):
                first_text_line = first_text_line or number
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}: {line.strip()[:80]!r}") from None
    if first_text_line and not rows:
        raise InputError(f"{path} holds text, but no rows of {LAYOUT}")
    return np.array(rows, np.float64).reshape(-1, 8)


def _split(line: str) -> list[str]:
    separator = next((mark for mark in ";\t," if mark in line), None)
    # Between other separators, a comma is a decimal mark.
    cells = [cell.strip(' \t"').replace(",", ".") for cell in line.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", cell) is not None


def _is_header(cells: list[str]) -> bool:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells[: SCORE + 1]]
    if len(names) <= HEIGHT:
        return False
    if any(HEADER_NAMES.get(name, column) != column for column, name in enumerate(names)):
        raise ValueError(f"the columns must be {LAYOUT}")
    return True


def _parse_row(cells: list[str]) -> list[float]:
    try:
        row = [float(cell) for cell in cells[: SCORE + 1]]
    except ValueError:
        row = []
    if len(row) <= HEIGHT or not all(map(math.isfinite, row)):
        raise ValueError(f"expected numbers for {LAYOUT}")
    if row[FRAME] < 1 or not row[FRAME].is_integer():
        raise ValueError("frame numbers are whole and count from 1")
    if row[WIDTH] < 0 or row[HEIGHT] < 0:
        raise ValueError("the box has a negative width or height")
    row += [float(cell) for cell in cells[CLASS : CLASS + 1] if _is_number(cell)]
    return row + [1.0] * (CLASS + 1 - len(row))
