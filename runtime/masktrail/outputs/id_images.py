"""One PNG of ids for each frame, as DAVIS has them."""

import re
from pathlib import Path

import numpy as np
import PIL.Image
from PIL.PngImagePlugin import PngInfo

from masktrail.outputs.writer import Writer
from masktrail.result import Result
from masktrail.sources.id_image import OPAQUE, VOID, WIDE_IDS, WIDE_IDS_KEY, davis_palette

DRAFT = ".masktrail-draft"


def is_frame_file(path: Path) -> bool:
    """Whether a run that writes to this file's folder replaces or removes it."""
    return re.fullmatch(r"\d{5}\.png|[1-9]\d{5,}\.png", path.name) is not None


class IdImageWriter(Writer):
    """Palette images; 16-bit grey or RGBA ones for frames whose ids need that many bits."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._palette = davis_palette().tobytes()
        folder.mkdir(exist_ok=True)
        # Frames left by an earlier, longer run would pass for this run's.
        for stale in filter(is_frame_file, list(folder.iterdir())):
            stale.unlink()

    def write(self, result: Result) -> None:
        highest, text = result.ids.max(initial=0), PngInfo()
        if highest < VOID:
            image = PIL.Image.fromarray(result.id_map.astype(np.uint8))
            image.putpalette(self._palette)
        elif highest <= np.iinfo(np.uint16).max:
            image = PIL.Image.fromarray(result.id_map.astype(np.uint16))
        else:
            words = (result.id_map.astype(np.uint32) ^ OPAQUE).astype("<u4")
            image = PIL.Image.fromarray(words[..., None].view(np.uint8))
            text.add_text(WIDE_IDS_KEY, WIDE_IDS)
        # No reader ever finds half an image under a frame's name.
        draft = self._folder / DRAFT
        try:
            image.save(draft, "PNG", compress_level=1, pnginfo=text)
            draft.replace(self._folder / f"{result.frame:05d}.png")
        finally:
            draft.unlink(missing_ok=True)

    def close(self) -> None:
        pass
