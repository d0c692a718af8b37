"""Images whose pixels are object ids."""

from pathlib import Path

import numpy as np
import PIL.Image

from masktrail.arrays import Array, Ints
from masktrail.errors import InputError
from masktrail.sources.image_file import opened_image, rgba_of, upright

PALETTE_SIZE = 256
VOID = 255  # in the labels of DAVIS: pixels that are left out of the score
# Ids past 16 bits are the four bytes of RGBA, lowest first, in a PNG with this text entry.
WIDE_IDS_KEY, WIDE_IDS = "masktrail-ids", "R + 256 G + 65536 B + 16777216 (255 - A)"
OPAQUE = np.uint32(0xFF00_0000)
RGB_WEIGHTS = np.array([1 << 16, 1 << 8, 1], np.int32)
GREY_STEP = int(RGB_WEIGHTS.sum())


def davis_palette() -> Array:
    """(256, 3) RGB. The bits of an id are dealt to the channels in turn, from the top bit down."""
    bits = np.arange(PALETTE_SIZE)[:, None] >> np.arange(9) & 1
    return np.asarray([128, 64, 32] @ bits.reshape(-1, 3, 3), np.uint8)


def read_id_image(path: Path) -> Ints:
    """(height, width) int32, 0 for the background, from a palette, grey, 16-bit or RGB image."""
    image = open_id_image(path)
    return stored_ids(image) if holds_ids(image) else ids_of_colours(colours_of(image), path)


def open_id_image(path: Path) -> PIL.Image.Image:
    with opened_image(path) as image:
        if image.format in ("JPEG", "MPO"):
            raise InputError(f"{path} is a JPEG, which blurs ids: save the mask as a PNG")
        return upright(image)


def holds_ids(image: PIL.Image.Image) -> bool:
    """Whether its values are ids, and not colours."""
    return len(image.getbands()) == 1 or (image.mode == "RGBA" and WIDE_IDS_KEY in image.info)


def stored_ids(image: PIL.Image.Image) -> Ints:
    values = np.asarray(image)
    if image.mode == "RGBA":
        values = values.view("<u4")[..., 0] ^ OPAQUE
    return (np.rint(values) if image.mode == "F" else values).astype(np.int32)


def colours_of(image: PIL.Image.Image) -> Ints:
    """Each pixel as 0xRRGGBB. Transparent ones are black."""
    pixels = rgba_of(image)
    colours: Ints = (pixels[..., :3] @ RGB_WEIGHTS) * (pixels[..., 3] > 127)
    return colours


def ids_of_colours(image: Ints, path: Path) -> Ints:
    """Greys keep their value and DAVIS's colours their id. Other colours are numbered from 1."""
    colours = np.unique(image)
    if len(colours) > PALETTE_SIZE:
        raise InputError(f"{path} has {len(colours)} colours: a mask has one for each object")
    matches = colours[:, None] == davis_palette() @ RGB_WEIGHTS
    if not (colours % GREY_STEP).any():
        ids = colours // GREY_STEP
    else:
        ids = matches.argmax(axis=1) if matches.any(axis=1).all() else np.cumsum(colours > 0)
    id_map: Ints = ids.astype(np.int32)[np.searchsorted(colours, image)]
    return id_map
