"""Boxes for the frames that a tracker skipped, so that it can be scored on all of them."""

from collections.abc import Iterable, Iterator

import numpy as np

from measurement import Row


def with_gaps_filled(frames: Iterable[list[Row] | None]) -> Iterator[list[Row]]:
    """On a skipped frame, None, each box moves on as it last did. No later frame is looked at."""
    boxes: dict[float, np.ndarray] = {}
    speeds: dict[float, np.ndarray] = {}
    age = 0
    for rows in frames:
        age += 1
        if rows is not None:
            before, boxes = boxes, {id_: np.array(box) for id_, *box in rows}
            moves = {id_: boxes[id_] - before.get(id_, boxes[id_]) for id_ in boxes}
            speeds = {id_: np.tile(move[:2] + move[2:], 2) / 2 / age for id_, move in moves.items()}
            age = 0
        yield [[id_, *(box + age * speeds[id_]).tolist()] for id_, box in boxes.items()]
