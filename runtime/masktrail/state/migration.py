"""From each older format of the state to the next, in place."""

import numpy as np

from masktrail.class_names import ClassNames
from masktrail.crops import windows_around
from masktrail.patch import Patch
from masktrail.record import Record


def _from_version_1(record: Record) -> None:
    """Masks were kept as parts of a map of the pixels' owners, and none was moved by flow."""
    record["names"] = ClassNames(()).dump()
    record["thumbnail"] = None  # it had another size
    record["keyframes"] |= {"thumbnail": None, "still": False}
    masks = record["masks"]
    if not masks:
        return
    owners = np.zeros(masks["size"], np.uint16)
    for part in masks.pop("canvas").values():
        (top, left), (height, width) = part["corner"].tolist(), part["owners"].shape
        owners[top : top + height, left : left + width] = part["owners"]
    rows = (np.unique(owners[owners > 0]) - 1).tolist()
    masks["shown"] = {str(row): vars(Patch.around(owners == row + 1)) for row in rows}
    for own in masks["objects"].values():
        own["shortcuts"] = {"looked_at": -np.inf, "source": None}
        # Only the last box is known, so every picture is taken to have been cut there.
        place = windows_around(own["last_box"][None])[0] / np.tile(masks["size"][::-1], 2)
        for picture in own["memory"]["album"].values():
            picture["place"] = place


MIGRATIONS = [_from_version_1]
