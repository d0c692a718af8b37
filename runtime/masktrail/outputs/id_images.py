"""One PNG of ids for each frame, as DAVIS has them."""

import re
from pathlib import Path

import numpy as np
import PIL.Image

from masktrail.errors import MasktrailError
from masktrail.outputs.writer import Writer
from masktrail.result import Result
from masktrail.sources.id_image import VOID, davis_palette

MAX_ID = np.iinfo(np.uint16).max
DRAFT = ".masktrail-draft"


def is_frame_file(path: Path) -> bool:
    """Whether a run that writes to this file's folder replaces or removes it."""
    return re.fullmatch(r"\d{5}\.png|[1-9]\d{5,}\.png", path.name) is not None


class IdImageWriter(Writer):
    """Palette images; 16-bit grey ones for frames with an id that no palette entry can hold."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._palette = davis_palette().tobytes()
        folder.mkdir(exist_ok=True)
        # Frames left by an earlier, longer run would pass for this run's.
        for stale in filter(is_frame_file, list(folder.iterdir())):
            stale.unlink()

    def write(self, result: Result) -> None:
        highest = result.ids.max(initial=0)
        if highest > MAX_ID:
            raise MasktrailError(f"id {highest} does not fit a PNG: use --save-jsonl for such runs")
        image = PIL.Image.fromarray(result.id_map.astype(np.uint8 if highest < VOID else np.uint16))
        if highest < VOID:
            image.putpalette(self._palette)
        # No reader ever finds half an image under a frame's name.
        draft = self._folder / DRAFT
        try:
            image.save(draft, "PNG", compress_level=1)
            draft.replace(self._folder / f"{result.frame:05d}.png")
        finally:
            draft.unlink(missing_ok=True)

    def close(self) -> None:
        pass
