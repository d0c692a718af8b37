"""COCO's run-length encoding."""

from typing import TypedDict

import numpy as np
from pycocotools.mask import frPyObjects

from masktrail.patch import Patch


class Rle(TypedDict):
    size: list[int]  # height, width
    counts: str


def encode_patch(patch: Patch, height: int, width: int) -> Rle:
    """The code of the patch in a frame of this size, without making that frame."""
    mask = patch.mask
    # Runs go down the columns. Finding their ends row by row and sorting them beats a transpose.
    changes = np.zeros((len(mask) + 1, mask.shape[1]), bool)
    changes[:-1] = mask
    changes[1:] ^= mask
    rows, columns = np.divmod(np.flatnonzero(changes), max(mask.shape[1], 1))
    edges = np.sort((columns + patch.x) * height + rows + patch.y)
    if len(mask) == height:  # a run may go on from the foot of one column to the head of the next
        edges, repeats = np.unique(edges, return_counts=True)
        edges = edges[repeats == 1]
    edges = np.concatenate([[0], edges[edges < height * width], [height * width]])
    runs = (edges[1:] - edges[:-1]).tolist()
    packed = frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return {"size": [height, width], "counts": packed["counts"].decode("ascii")}
