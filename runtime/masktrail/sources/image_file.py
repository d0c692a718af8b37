"""One image file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from masktrail.arrays import Array, Image
from masktrail.checks import as_bgr
from masktrail.errors import InputError
from masktrail.limits import FRAME_LIMIT, check_file_size, check_frame_size


class DamagedImageError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged or is no image")


@contextmanager
def opened_image(path: Path) -> Iterator[PIL.Image.Image]:
    """An image whose size has been checked, and whose pixels have not been read yet."""
    try:
        check_file_size(path.stat().st_size, path)
        with PIL.Image.open(path) as image:
            check_frame_size(*image.size, path)
            yield image
    except InputError:
        raise
    except (PIL.Image.DecompressionBombError, PIL.Image.DecompressionBombWarning):
        raise InputError(f"{path} is too large: {FRAME_LIMIT}") from None
    except (OSError, SyntaxError, ValueError) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"can't read {path}: {cause}") from None
        raise DamagedImageError(path) from None


def upright(image: PIL.Image.Image) -> PIL.Image.Image:
    return PIL.ImageOps.exif_transpose(image) or image


def rgba_of(image: PIL.Image.Image) -> Array:
    return np.asarray(image.convert("RGBA"))


def read_image(path: Path) -> Image:
    """8-bit BGR, turned upright by its EXIF tag. What is transparent becomes black."""
    with opened_image(path) as header:
        if header.mode in ("RGBA", "LA"):  # OpenCV reads the alpha or the tag, but never both
            on_black = cv2.cvtColor(rgba_of(upright(header)), cv2.COLOR_RGBA2mRGBA)
            return cast(Image, cv2.cvtColor(on_black, cv2.COLOR_RGBA2BGR))
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if image is None:
        raise DamagedImageError(path)
    if image.dtype not in (np.uint8, np.uint16):
        raise InputError(f"{path} has pixels of {image.dtype}: save it with 8 or 16 bits, unsigned")
    return as_bgr(image)
