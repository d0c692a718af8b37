"""Images whose pixels are object ids."""

from pathlib import Path

import numpy as np
import PIL.Image

from masktrail.arrays import Array, Ints
from masktrail.errors import InputError

PALETTE_SIZE = 256
VOID = 255  # in the labels of DAVIS: pixels that are left out of the score


def davis_palette() -> Array:
    """(256, 3) RGB. The bits of an id are dealt to the channels in turn, from the top bit down."""
    bits = np.arange(PALETTE_SIZE)[:, None] >> np.arange(9) & 1
    return np.asarray([128, 64, 32] @ bits.reshape(-1, 3, 3), np.uint8)


def read_id_image(path: Path) -> Ints:
    """(height, width) int32, 0 for the background, from a palette, grey, 16-bit or RGB image."""
    try:
        with PIL.Image.open(path) as image:
            if image.format == "JPEG":
                raise InputError(f"{path} is a JPEG, which blurs ids: save the mask as a PNG")
            if len(image.getbands()) == 1:
                return np.asarray(image).astype(np.int32)
            colours = np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "it is damaged or is no image"
        raise InputError(f"can't read {path}: {cause}") from None
    return _ids_of_colours(colours[..., :3] * (colours[..., 3:] > 127), path)


def _ids_of_colours(image: Array, path: Path) -> Ints:
    """Greys keep their value and DAVIS's colours their id. Other colours are numbered from 1."""
    if (image == image[..., :1]).all():
        return image[..., 0].astype(np.int32)
    weights = np.array([1 << 16, 1 << 8, 1])
    colours, places = np.unique(image @ weights, return_inverse=True)
    if len(colours) > PALETTE_SIZE:
        raise InputError(f"{path} has {len(colours)} colours: a mask has one for each object")
    matches = colours[:, None] == davis_palette() @ weights
    ids = matches.argmax(axis=1) if matches.any(axis=1).all() else np.cumsum(colours > 0)
    id_map: Ints = ids.astype(np.int32)[places].reshape(image.shape[:2])
    return id_map
