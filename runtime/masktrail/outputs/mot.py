"""MOTChallenge's text formats. Their frames count from 1."""

from collections.abc import Iterator

import numpy as np

from masktrail.arrays import Floats
from masktrail.boxes import box_sizes
from masktrail.result import Result

MOTS_CLASSES = {"car": 1, "person": 2}  # the only two that the format knows


def mot_rows(result: Result) -> Floats:
    """(N, 7): frame, id, left, top, width, height, score."""
    frames = np.full(len(result), result.frame + 1.0)
    corners, sizes = result.boxes[:, :2], box_sizes(result.boxes)
    return np.column_stack([frames, result.ids, corners, sizes, result.scores])


def mot_lines(result: Result) -> Iterator[str]:
    for frame, object_id, *box, score in mot_rows(result).tolist():
        sides = ",".join(f"{side:.2f}" for side in box)
        yield f"{frame:.0f},{object_id:.0f},{sides},{score:.3f},-1,-1,-1"


def mots_lines(result: Result) -> Iterator[str]:
    """frame, id, class, height, width and RLE of each object that shows any pixel."""
    masks, patches = result.rles(), result.patches or []
    for object_id, label, mask, patch in zip(
        result.ids, result.labels, masks, patches, strict=True
    ):
        if patch.area:
            height, width = mask["size"]
            kind = MOTS_CLASSES.get(label, 0)
            yield f"{result.frame + 1} {object_id} {kind} {height} {width} {mask['counts']}"
