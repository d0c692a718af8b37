"""Detections from a MOTChallenge file, in place of a detector."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from masktrail.arrays import Floats
from masktrail.detections import Detections
from masktrail.frame import Frame
from masktrail.sources.mot_table import FRAME, HEIGHT, LEFT, SCORE, TOP, WIDTH, read_mot_table
from masktrail.sources.source import Source

logger = logging.getLogger(__name__)


def with_detections(source: Source, path: Path) -> Source:
    """Make every frame a keyframe, with the file's rows for it as people (class 0)."""
    table = read_mot_table(path)
    # A full sort, so that the order of the file's rows has no effect on the ids.
    table = table[np.lexsort((table[:, TOP], table[:, LEFT], -table[:, SCORE], table[:, FRAME]))]
    indices = table[:, FRAME] - 1
    corners, sizes = table[:, [LEFT, TOP]], table[:, [WIDTH, HEIGHT]]
    scores = _on_unit_scale(table[:, SCORE], path)
    rows = np.column_stack([corners, corners + sizes, scores, np.zeros(len(table))])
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
            yield replace(frame, detections=Detections.from_rows(rows[start:stop]))

    return replace(source, paths=(*source.paths, path), read=read)


def _on_unit_scale(scores: Floats, path: Path) -> Floats:
    """MOTChallenge's own ACF and DPM files have unbounded scores; some tools write -1 for none."""
    if ((scores >= 0) & (scores <= 1)).all():
        return scores
    logger.warning(
        "the scores in %s run from %g to %g, not within 0 to 1: using their ranks instead",
        *(path, scores.min(), scores.max()),
    )
    return np.searchsorted(np.sort(scores), scores, side="right") / len(scores)
