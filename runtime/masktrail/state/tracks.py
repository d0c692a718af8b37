"""The track table as a record."""

from dataclasses import fields

import numpy as np

from masktrail.class_names import ClassNames
from masktrail.errors import InputError
from masktrail.record import Record
from masktrail.tracking.table import TrackTable

_BY_ROW = {column.name for column in fields(TrackTable) if column.metadata["by_row"]}


def dump_tracks(table: TrackTable, names: ClassNames) -> Record:
    rows = table.live.nonzero()[0]
    return {
        "rows": rows,
        "labels": [names[index] for index in table.classes[rows].tolist()],
        "table": {
            name: array[rows] if name in _BY_ROW else array.copy()
            for name, array in vars(table).items()
        },
    }


def restore_tracks(table: TrackTable, names: ClassNames, saved: Record) -> None:
    """Fill an empty table. Tracks keep their rows, since ties are broken by row.

    A column that the record lacks stays empty, and one that the table lacks is left out.
    """
    rows, capacity = saved["rows"], len(table.live)
    if rows.max(initial=0) >= capacity:
        raise InputError(f"it needs a tracks.max_objects of {rows.max() + 1}, not {capacity}")
    for name in vars(table).keys() & saved["table"].keys():
        column = values = saved["table"][name]
        if name in _BY_ROW:
            column = np.zeros((capacity, *values.shape[1:]), values.dtype)
            column[rows] = values
        setattr(table, name, column)
    usual = table.classes[rows].tolist()
    table.classes[rows] = list(map(names.index_of, saved["labels"], usual))


def forget_looks(table: TrackTable) -> None:
    """Embeddings of other weights can't be compared. The next detections bring new ones."""
    table.appearances[...] = table.gallery_writes[...] = table.similarity_sums[0] = 0


def with_spare_ids(saved: Record, count: int) -> Record:
    """A tracker's record that counts this many more ids as used."""
    saved["tracks"]["table"]["last_id"] += count
    return saved
