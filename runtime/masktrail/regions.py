"""Parts of the frame to watch or to ignore. An object is where the centre of its box is."""

import cv2
import numpy as np

from masktrail.arrays import Array, Bools, Floats, Image
from masktrail.boxes import box_centres
from masktrail.region_settings import RegionSettings
from masktrail.tracking.table import TrackTable


class Regions:
    def __init__(self, settings: RegionSettings) -> None:
        self._watched = [np.array(polygon, np.float32) for polygon in settings.watch]
        self._ignored = [np.array(polygon, np.float32) for polygon in settings.ignore]

    def __bool__(self) -> bool:
        return bool(self._watched or self._ignored)

    def admit(self, boxes: Floats, image: Image) -> Bools:
        if not self:
            return np.ones(len(boxes), bool)
        centres = (box_centres(boxes) / image.shape[1::-1]).clip(0, 1).tolist()
        admitted = [
            (not self._watched or _inside(centre, self._watched))
            and not _inside(centre, self._ignored)
            for centre in centres
        ]
        return np.array(admitted, bool)

    def confine(self, table: TrackTable, image: Image) -> None:
        """A track that leaves the regions is lost, until it is detected in them again."""
        if self:
            rows = (table.visible & ~table.manual).nonzero()[0]
            table.refute(rows[~self.admit(table.boxes[rows], image)])


def _inside(point: list[float], polygons: list[Array]) -> bool:
    return any(cv2.pointPolygonTest(polygon, point, False) >= 0 for polygon in polygons)
