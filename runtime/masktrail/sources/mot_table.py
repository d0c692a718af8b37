"""MOTChallenge's text format, which detections, results and labels share."""

import csv
import re
from array import array
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats
from masktrail.errors import InputError
from masktrail.limits import MAX_COORDINATE, MAX_FRAME_NUMBER, MAX_ROWS
from masktrail.sources.text import read_lines

FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, SCORE, CLASS = range(8)
COLUMNS = CLASS + 1
LAYOUT = "frame, id, left, top, width, height, score"
NOT_NUMBERS = f"expected numbers for {LAYOUT}"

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
    values = array("d")  # it grows in place
    has_text, first_number = False, 1
    for lines in read_lines(path):
        try:
            table = _plain_rows(lines)
            if table is None:
                table, has_title = _any_rows(lines, may_have_title=not values)
                has_text |= has_title
        except _LineError as error:
            place, fault = error.args
            shown = lines[place].strip()[:80]
            raise InputError(f"{path}, line {first_number + place}: {fault}: {shown!r}") from None
        values.frombytes(table.tobytes())
        first_number += len(lines)
        if len(values) > MAX_ROWS * COLUMNS:
            raise InputError(f"{path} has more than the {MAX_ROWS:,} rows that are allowed")
    if has_text and not values:
        raise InputError(f"{path} holds text, but no rows of {LAYOUT}")
    return np.frombuffer(values).reshape(-1, COLUMNS)


class _LineError(Exception):
    """Its arguments are the line's place among those given, and what is wrong with it."""


def _plain_rows(lines: list[str]) -> Floats | None:
    """Lines of nothing but numbers and commas, as programs write them, at NumPy's speed."""
    columns = min(lines[0].count(",") + 1, COLUMNS) if lines else 0
    if columns <= HEIGHT:
        return None
    try:
        # Without `usecols`, lines of different lengths are refused and not cut to the first's.
        used = range(COLUMNS) if columns == COLUMNS else None
        found = np.loadtxt(lines, delimiter=",", comments=None, usecols=used, ndmin=2)
    except ValueError:
        return None
    if len(found) != len(lines) or not np.isfinite(found).all():
        return None
    table = np.ones((len(lines), COLUMNS))
    table[:, :columns] = found
    _check(table, range(len(lines)))
    return table


def _any_rows(lines: list[str], may_have_title: bool) -> tuple[Floats, bool]:
    """The rows, and whether other text than a header stood before them."""
    rows: dict[int, list[float]] = {}
    has_title = False
    for place, line in enumerate(lines):
        try:
            cells = _split(line)
            if not cells or cells[0].startswith("#"):
                continue
            if rows or not may_have_title or any(_is_number(cell) for cell in cells):
                rows[place] = _parse_row(cells)
            elif not _is_header(cells):
                has_title = True
        except (ValueError, csv.Error) as error:
            raise _LineError(place, str(error)) from None
    table = np.array(list(rows.values()), np.float64).reshape(-1, COLUMNS)
    _check(table, list(rows))
    return table, has_title


def _check(table: Floats, places: Sequence[int]) -> None:
    frames, boxes = table[:, FRAME], table[:, LEFT : HEIGHT + 1]
    for wrong, fault in (
        (~np.isfinite(table[:, :CLASS]).all(axis=1), NOT_NUMBERS),
        ((frames < 1) | (frames != frames.round()), "frame numbers are whole and count from 1"),
        (frames > MAX_FRAME_NUMBER, f"frame numbers go up to {MAX_FRAME_NUMBER:,}"),
        ((boxes[:, 2:] < 0).any(axis=1), "the box has a negative width or height"),
        ((abs(boxes) > MAX_COORDINATE).any(axis=1), f"coordinates go up to {MAX_COORDINATE:,}"),
    ):
        if wrong.any():
            raise _LineError(places[int(wrong.argmax())], fault)


def _split(line: str) -> list[str]:
    separator = next((mark for mark in ";\t," if mark in line), None)
    if separator == "," and '"' in line:
        # Here a comma inside quotes may mark decimals or thousands, so it makes no number.
        cells = [cell.strip() for cell in next(csv.reader([line], skipinitialspace=True))]
    else:  # between other separators, a comma is a decimal mark
        cells = [cell.strip(' \t"').replace(",", ".") for cell in line.split(separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?", cell) is not None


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
    if len(row) <= HEIGHT:
        raise ValueError(NOT_NUMBERS)
    row += [float(cell) for cell in cells[CLASS : CLASS + 1] if _is_number(cell)]
    return row + [1.0] * (COLUMNS - len(row))
