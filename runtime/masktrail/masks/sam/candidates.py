"""Between SAM's masks, which lie on windows, and the frame's."""

from dataclasses import replace

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image
from masktrail.crops import cut, cut_mask, to_window, windows_around
from masktrail.masks.candidate import EVEN_ODDS, Candidate
from masktrail.masks.sam.readings import Reading
from masktrail.masks.sam.windows import CELL, Window
from masktrail.masks.taken import Taken
from masktrail.patch import Patch
from masktrail.result import Origin

_CLAIM_STEPS = 6  # to one unit of a logit


def frame_scale(image: Image) -> Floats:
    """From a box that runs from 0 to 1 across the frame to one in pixels."""
    return np.tile(image.shape[1::-1], 2).astype(float)


def mask_over(window: Window, patch: Patch, scale: Floats) -> Bools:
    """A mask of the frame, with the network's pixels over a window."""
    return cut_mask(patch, window.box * scale, (window.shape[1] * CELL, window.shape[0] * CELL))


def with_mask(own: Candidate, patch: Patch) -> Taken:
    crop_mask = cut_mask(patch, own.window, (len(own.crop),) * 2)
    return Taken.of(replace(own, crop_mask=crop_mask), patch)


def appearance_of(features: Floats, window: Window, mask: Array) -> Floats:
    """The mean feature under the mask, less the frame's, at unit length."""
    weights = cv2.resize(mask, window.shape[::-1], interpolation=cv2.INTER_AREA) + 1e-3
    own = np.average(window.of(features).reshape(weights.size, -1), 0, weights.ravel())
    own -= features.mean(axis=(0, 1))
    return np.asarray(own / max(np.linalg.norm(own), 1e-6), np.float32)


def candidate_of(
    origin: Origin,
    image: Image,
    reading: Reading,
    box: Floats,
    size: int,
    confidence: float,
    entry: Floats,
) -> Taken:
    """It is placed from SAM's own logits. Its crop serves the album, and association's colours."""
    window = windows_around(box[None])[0]
    # With a rim, a mask that touches the frame's edge does not fade out before it.
    logits = np.pad(reading.logits, 1, mode="edge")
    fine = (logits * _CLAIM_STEPS + (EVEN_ODDS + 1)).clip(0, 255).astype(np.uint8)
    covered = reading.window.box * frame_scale(image)
    step = (covered[2:] - covered[:2]) / reading.logits.shape[::-1]
    covered += np.append(-step, step)
    claims = cut(fine, to_window(window, covered) * np.tile(fine.shape[::-1], 2), (size, size))
    return Taken(
        origin=origin,
        frame_size=(image.shape[0], image.shape[1]),
        window=window,
        crop=cut(image, window, (size, size)),
        crop_mask=claims > EVEN_ODDS,
        claims=claims,
        box=box,
        confidence=confidence,
        quality=reading.quality,
        entry=entry,
        verdict=np.zeros(0),
        fine_claims=fine,
        fine_window=to_window(covered, window),
    )
