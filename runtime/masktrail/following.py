"""Take a tracker through a file."""

from collections.abc import Generator
from itertools import chain

import numpy as np

from masktrail.arrays import Image, Ints
from masktrail.result import Result
from masktrail.sources.source import Source
from masktrail.tracker import Tracker


def follow(
    tracker: Tracker, source: Source, first_ids: Ints | None = None, *, fresh: bool = True
) -> Generator[Result]:
    """Track a source, starting with the objects of `first_ids`, an id map.

    Unless it is `fresh`, the file is one part of a longer stream, so no track ends with it.
    """
    if fresh:
        tracker.reset()
    frames = iter(source)
    first = next(frames)
    add_all(tracker, first.image, first_ids)
    yield from tracker.run(chain([first], frames), finish=fresh)


def add_all(tracker: Tracker, image: Image | None, ids: Ints | None) -> None:
    if image is not None and ids is not None:
        for object_id in np.unique(ids[ids > 0]).tolist():
            tracker.add(image, mask=ids == object_id, id=object_id)
