"""Detections from a MOTChallenge file, in place of a detector."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats
from masktrail.detections import Detections
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.limits import MAX_DETECTIONS
from masktrail.sources.mot_table import FRAME, HEIGHT, LEFT, SCORE, TOP, WIDTH, read_mot_table
from masktrail.sources.source import Source

logger = logging.getLogger(__name__)


def with_detections(source: Source, path: Path) -> Source:
    """Make every frame a keyframe, with the file's rows for it as people (class 0)."""
    table = read_mot_table(path)
    table[:, SCORE] = _on_unit_scale(table[:, SCORE], path)
    # A stable sort of sorted rows, as most files have them, takes one pass.
    order = np.argsort(table[:, FRAME], kind="stable")
    indices = table[order, FRAME].astype(np.int64) - 1
    crowded = indices[MAX_DETECTIONS:][indices[MAX_DETECTIONS:] == indices[:-MAX_DETECTIONS]]
    if len(crowded):
        raise InputError(
            f"{path} has more than {MAX_DETECTIONS:,} detections in frame {crowded[0] + 1}"
        )
    if len(table) and table[:, WIDTH : HEIGHT + 1].max() <= 1:
        logger.warning("no box in %s is over a pixel in size: they must be in pixels", path)
    if not len(table):
        logger.warning("%s holds no detections", path)
    elif source.length and indices[-1] >= source.length:
        logger.warning(
            "%s has detections up to frame %d, but %s has %d frames",
            *(path, indices[-1] + 1, source.name, source.length),
        )

    def read() -> Iterator[Frame]:
        for frame in source:
            start, stop = np.searchsorted(indices, (frame.index, frame.index + 1))
            yield replace(frame, detections=_detections(table[order[start:stop]]))

    return replace(source, paths=(*source.paths, path), read=read)


def _detections(rows: Floats) -> Detections:
    """The rows have been checked. A full sort, so that their order has no effect on the ids."""
    rows = rows[np.lexsort((rows[:, TOP], rows[:, LEFT], -rows[:, SCORE]))]
    rows[:, WIDTH : HEIGHT + 1] += rows[:, LEFT : TOP + 1]
    boxes, scores = rows[:, LEFT : HEIGHT + 1], rows[:, SCORE]
    classes = np.zeros(len(rows), np.int64)
    return Detections(boxes.astype(np.float32), scores.astype(np.float32), classes).with_area()


def _on_unit_scale(scores: Floats, path: Path) -> Floats:
    """MOTChallenge's own ACF and DPM files have unbounded scores; some tools write -1 for none."""
    if ((scores >= 0) & (scores <= 1)).all():
        return scores
    logger.warning(
        "the scores in %s run from %g to %g, not within 0 to 1: using their ranks instead",
        *(path, scores.min(), scores.max()),
    )
    return np.searchsorted(np.sort(scores), scores, side="right") / len(scores)
