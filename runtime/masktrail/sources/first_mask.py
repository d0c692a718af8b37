"""The objects of a first frame, as labelling tools and image editors save them."""

import logging
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from masktrail.arrays import Bools, Ints
from masktrail.errors import InputError
from masktrail.sources.id_image import (
    colours_of,
    holds_ids,
    ids_of_colours,
    open_id_image,
    stored_ids,
)
from masktrail.sources.image_file import rgba_of

logger = logging.getLogger(__name__)

# Of an object's pixels, this share lies amid its own value. Of an edge's shade, hardly any does.
SOLID_SHARE = 0.25
NEIGHBOURS = np.ones((3, 3), np.uint8)
FEWEST_SHADES = 3
FEWEST_PHOTO_COLOURS = 32


def read_first_mask(path: Path) -> Ints:
    """(height, width) int32, 0 for the background."""
    image = open_id_image(path)
    if holds_ids(image) and not _has_shuffled_palette(image):
        ids = _hardened(stored_ids(image), path)
    else:
        colours, opaque = colours_of(image), rgba_of(image)[..., 3] > 127
        if _is_cut_out(colours, opaque):
            return opaque.astype(np.int32)
        ids = ids_of_colours(_hardened(colours, path), path)
    corners = ids[[0, 0, -1, -1], [0, -1, 0, -1]]
    if corners[0] and (corners == corners[0]).all():
        logger.warning(
            "in %s, object %d fills every corner: if that is the background, make it black",
            *(path, corners[0]),
        )
    return ids


def _has_shuffled_palette(image: PIL.Image.Image) -> bool:
    """Editors and PNG optimisers order a palette as they like, so black need not be entry 0."""
    if image.mode != "P":
        return False
    is_first, is_black = np.asarray(image) == 0, colours_of(image) == 0
    return bool(np.count_nonzero(is_black & ~is_first) > np.count_nonzero(is_first))


def _is_cut_out(colours: Ints, opaque: Bools) -> bool:
    """One object on a clear ground: painted in black, or a piece of the frame itself."""
    if opaque.all():
        return False
    shown = colours[opaque]
    is_photo = _cores(colours)[opaque].sum() < SOLID_SHARE * len(shown)
    return not shown.any() or bool(is_photo and len(np.unique(shown)) >= FEWEST_PHOTO_COLOURS)


def _hardened(image: Ints, path: Path) -> Ints:
    """The shades of a soft edge are no objects: each such pixel goes to the nearest solid area."""
    values, areas = np.unique(image, return_counts=True)
    places, cores = np.searchsorted(values, image), _cores(image)
    is_solid = np.bincount(places[cores], minlength=len(values)) >= SOLID_SHARE * areas
    shades, is_shade = np.count_nonzero(~is_solid), ~is_solid[places]
    if shades >= FEWEST_PHOTO_COLOURS and is_shade.mean() > 0.5:
        raise InputError(f"{path} has {shades} colours and shades: a mask has one for each object")
    # Small or thin objects aren't solid either, but they don't line the others' outlines.
    outlines = ~is_shade & ~cores & (places != areas.argmax())
    lined = cv2.dilate(is_shade.view(np.uint8), NEIGHBOURS)[outlines].sum()
    if shades < max(FEWEST_SHADES, is_solid.sum()) or lined <= SOLID_SHARE * outlines.sum():
        return image
    logger.info("%s has soft edges: their %d shades count as no objects", path, shades)
    seeds = cores & ~is_shade
    _, labels = cv2.distanceTransformWithLabels(
        (~seeds).view(np.uint8), cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL
    )
    nearest = np.asarray(labels, np.int32)
    value_of = np.zeros(int(nearest.max()) + 1, image.dtype)
    value_of[nearest[seeds]] = image[seeds]
    return np.where(is_shade, value_of[nearest], image)


def _cores(image: Ints) -> Bools:
    """The pixels whose eight neighbours have the same value."""
    spread = cv2.morphologyEx(image.astype(np.float64), cv2.MORPH_GRADIENT, NEIGHBOURS)
    return np.asarray(spread == 0)
