"""COCO's run-length encoding."""

from typing import TypedDict

import numpy as np
from pycocotools.mask import frPyObjects

from masktrail.patch import Patch
from masktrail.result import Result


class Rle(TypedDict):
    size: list[int]  # height, width
    counts: str


def encode_masks(result: Result) -> list[Rle] | None:
    """One for each object; None for a frame without an image."""
    if result.image is None or result.patches is None:
        return None
    height, width = result.image.shape[:2]
    return [encode_patch(patch, height, width) for patch in result.patches]


def encode_patch(patch: Patch, height: int, width: int) -> Rle:
    """The code of the patch in a frame of this size, without making that frame."""
    columns, rows = np.nonzero(np.diff(patch.mask.T, axis=1, prepend=False, append=False))
    edges, repeats = np.unique((patch.x + columns) * height + patch.y + rows, return_counts=True)
    # A run that ends at the foot of one column and starts again at the head of the next is one run.
    edges = edges[(repeats == 1) & (edges < height * width)]
    runs = np.diff(edges, prepend=0, append=height * width).tolist()
    packed = frPyObjects({"size": [height, width], "counts": runs}, height, width)
    return {"size": [height, width], "counts": packed["counts"].decode("ascii")}
