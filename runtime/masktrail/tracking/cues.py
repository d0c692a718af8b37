"""What the pixels say about detections, and each track's bounded gallery of it."""

from dataclasses import dataclass

import numpy as np

from masktrail.arrays import Bools, Floats, Ints
from masktrail.tracking.table import GALLERY_SLOTS, TrackTable

_SLOT_SPACING = 0.6  # seconds
_MEAN_RATE = 0.25
_SURE_SCORE = 0.5  # a weaker detection's match is too often wrong to tell what is usual
_STATISTICS_KEPT = 0.98  # for each keyframe
# Cosines of the same and of different objects, as weight, sum and squares, until there are data.
_PRIOR_SUMS = np.array([[1.0, 0.85, 0.85**2 + 0.12**2], [1.0, 0.55, 0.55**2 + 0.2**2]])


@dataclass(frozen=True)
class Cues:
    """A vector of zeros, or a width of 0, says that the cue is missing."""

    appearance: Floats  # (D, K) unit vectors
    colours: Floats  # (D, K2) unit vectors
    mask_iou: Floats  # (live rows, D), between propagated and detected masks
    may_start: Bools  # (D,)

    def __getitem__(self, which: Ints) -> "Cues":
        return Cues(
            self.appearance[which],
            self.colours[which],
            self.mask_iou[:, which],
            self.may_start[which],
        )


def fit_galleries(table: TrackTable, cues: Cues) -> None:
    shape = (len(table.live), GALLERY_SLOTS)
    if table.appearances.shape[2] != cues.appearance.shape[1]:
        table.appearances = np.zeros((*shape, cues.appearance.shape[1]), np.float32)
    if table.colours.shape[2] != cues.colours.shape[1]:
        table.colours = np.zeros((*shape, cues.colours.shape[1]), np.float32)


def similarities(table: TrackTable, rows: Ints, cues: Cues) -> Floats:
    """(rows, detections, 2 cues, 3): likeness to the mean, to the best slot, and the cue's worth.

    Likeness is 1 where this stream's matches usually lie and 0 where other pairs do, and the
    worth is how far apart those are. So the net suits any embedding, in any scene. All three
    are 0 where a cue is missing.
    """
    sums = table.similarity_sums + _PRIOR_SUMS
    means = sums[..., 1] / sums[..., 0]
    variances = sums[..., 2] / sums[..., 0] - means**2
    spans = np.maximum(means[:, 0] - means[:, 1], 0.02)
    worths = np.log1p(spans / np.sqrt(variances.mean(axis=1) + 1e-6))
    result = np.zeros((len(rows), len(cues.may_start), 2, 3), np.float32)
    for cue, (gallery, vectors) in enumerate(_galleries(table, cues)):
        cosines = gallery[rows] @ vectors.T
        likeness = np.clip((cosines - means[cue, 1]) / spans[cue], -1, 2)
        result[..., cue, 0] = likeness[:, 0]
        result[..., cue, 1] = likeness[:, 1:].max(axis=1)
        result[..., cue, 2] = worths[cue]
        result[cosines[:, 0] == 0, cue] = 0
    return result


def remember(table: TrackTable, rows: Ints, matched: Ints, cues: Cues, scores: Floats) -> None:
    """Add detection matched[i], of scores[i], to the gallery of rows[i]."""
    writes = table.gallery_writes[rows]
    due = (writes == 0) | (table.time - table.gallery_written_at[rows] >= _SLOT_SPACING)
    sure = scores >= _SURE_SCORE
    table.similarity_sums *= _STATISTICS_KEPT
    for cue, (gallery, all_vectors) in enumerate(_galleries(table, cues)):
        vectors, means = all_vectors[matched], gallery[rows, 0]
        _count_cosines(table.similarity_sums[cue], (means @ vectors.T)[:, sure][sure])
        means += _MEAN_RATE * scores[:, None] ** 2 * (vectors - means)
        gallery[rows, 0] = means / np.maximum(np.linalg.norm(means, axis=1, keepdims=True), 1e-9)
        gallery[rows[writes == 0]] = vectors[writes == 0, None]
        gallery[rows[due], 1 + writes[due] % (GALLERY_SLOTS - 1)] = vectors[due]
    table.gallery_writes[rows[due]] += 1
    table.gallery_written_at[rows[due]] = table.time


def _galleries(table: TrackTable, cues: Cues) -> tuple[tuple[Floats, Floats], ...]:
    return (table.appearances, cues.appearance), (table.colours, cues.colours)


def _count_cosines(sums: Floats, cosines: Floats) -> None:
    same = np.eye(len(cosines), dtype=bool)
    for kind, which in enumerate((same, ~same)):
        values = cosines[which & (cosines != 0)]
        if len(values):
            sums[kind] += 1, values.mean(), (values**2).mean()
