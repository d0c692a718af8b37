"""What a keyframe's masks tell association: looks, overlap, and whether an object is new."""

from collections.abc import Sequence
from itertools import pairwise

import cv2
import numpy as np

from masktrail.arrays import Bools, Floats
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.masks.rivalry import shared_areas
from masktrail.masks.settings import MaskSettings
from masktrail.patch import Patch
from masktrail.tracking.cues import Cues

_BANDS = 4
_LIFT_SHADOWS = np.sqrt(np.arange(256) * 255).astype(np.uint8)  # most clothes are dark
_COLOUR_BINS = (12, 6, 6)  # brightness, then two of colour
_COLOUR_RANGES = (0, 256, 98, 158, 98, 158)
_SAME_OBJECT_IOU = 0.7


def gather_cues(
    known: Sequence[Patch], detected: Sequence[Candidate], alike: Bools, settings: MaskSettings
) -> Cues:
    """`known` has a mask for each live track; `alike` says which pairs may be of one class."""
    patches = [candidate.patch for candidate in detected]
    areas = np.array([patch.area for patch in patches])
    shared = shared_areas(known, patches)
    iou = shared / np.maximum(np.array([p.area for p in known])[:, None] + areas - shared, 1)
    # A rider lies within the horse's mask, and still is another object.
    taken = (shared * alike).sum(axis=0) > settings.max_known_share * areas
    taken |= (iou > _SAME_OBJECT_IOU).any(axis=0)
    whole = np.array([_largest_piece(item) for item in detected]) >= settings.min_largest_piece
    appearances = [item.appearance for item in detected if item.appearance is not None]
    width = None if settings.appearance else 0
    return Cues(
        appearance=np.array(appearances).reshape(len(detected), -1)[:, :width],
        colours=np.array([_colours(item) for item in detected])[:, :width],
        mask_iou=iou,
        may_start=(areas >= settings.min_area) & whole & ~taken,
    )


def _colours(candidate: Candidate) -> Floats:
    """The roots of histograms of brightness and of hue, in bands down the mask; unit length."""
    pixels = cv2.cvtColor(candidate.crop, cv2.COLOR_BGR2YCrCb)
    pixels[..., 0] = cv2.LUT(pixels[..., 0], _LIFT_SHADOWS)
    pixels[..., 1:] = pixels[..., 1:].clip(_COLOUR_RANGES[2], _COLOUR_RANGES[3] - 1)
    mask = (candidate.claims > EVEN_ODDS).view(np.uint8)
    _, top, _, height = cv2.boundingRect(mask)
    edges = top + np.arange(_BANDS + 1) * max(height, _BANDS) // _BANDS
    edges -= max(edges[-1] - len(mask), 0)
    joint = np.array(
        [
            cv2.calcHist([pixels[a:b]], [0, 1, 2], mask[a:b], _COLOUR_BINS, _COLOUR_RANGES)
            for a, b in pairwise(edges)
        ]
    )
    counts = np.append(joint.sum(axis=(2, 3)), joint.sum(axis=1))
    colours: Floats = np.sqrt(counts / max(counts.sum(), 1))
    return colours


def _largest_piece(candidate: Candidate) -> float:
    """The share of the mask that lies in its largest connected part."""
    mask = (candidate.claims > EVEN_ODDS).view(np.uint8)
    areas = cv2.connectedComponentsWithStats(mask)[2][1:, cv2.CC_STAT_AREA]
    return float(areas.max(initial=0) / max(areas.sum(), 1))
