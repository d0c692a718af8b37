"""What the tracker reports for one frame."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np

from masktrail.arrays import Bools, Floats, Image, Ints
from masktrail.errors import InputError
from masktrail.given import CLASS_NAME
from masktrail.outlines import outlines_of
from masktrail.patch import Patch
from masktrail.rle import Rle, encode_patch

if TYPE_CHECKING:
    import supervision

Origin = Literal["propagated", "detected"]


@dataclass(frozen=True)
class Event:
    type: Literal["start", "lost", "found", "end"]
    id: int


@dataclass(frozen=True)
class Result:
    """The objects visible in one frame, by rising id, and what happened to any id there."""

    frame: int  # from 0
    time: float  # seconds
    ids: Ints  # (N,), from 1
    boxes: Floats  # (N, 4) x1, y1, x2, y2, around the whole object, hidden parts too
    labels: list[str]
    scores: Floats  # (N,), of each object's latest detection
    origins: list[Origin]
    qualities: Floats  # (N,), each mask's estimated IoU with the truth; 0 without a mask
    events: list[Event]
    keyframe: bool
    image: Image | None = field(repr=False)  # the frame itself, if it was given as 8-bit BGR
    patches: list[Patch] | None = field(repr=False)  # they never overlap; None without an image
    # Only of live results:
    utc: float | None = None  # when the frame arrived, as `time.time` counts
    run_id: str | None = None  # ids are unique within a run id

    class_ids: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # (N,), from 0
    overflow: int = 0  # new objects that got no track, since `tracks.max_objects` were in use

    def __len__(self) -> int:
        return len(self.ids)

    def followed_by(self, events: list[Event]) -> "Result":
        """A next result that holds these events and no object."""
        return replace(
            self,
            frame=self.frame + 1,
            ids=self.ids[:0],
            boxes=self.boxes[:0],
            labels=[],
            scores=self.scores[:0],
            origins=[],
            qualities=self.qualities[:0],
            class_ids=self.class_ids[:0],
            events=events,
            overflow=0,
            keyframe=False,
            patches=None if self.patches is None else [],
        )

    @cached_property
    def masks(self) -> Bools:
        """(N, height, width), made when first asked for."""
        size, patches = self._size_and_patches()
        masks = np.zeros((len(patches), *size), bool)
        for mask, patch in zip(masks, patches, strict=True):
            mask[patch.window] = patch.mask
        return masks

    @cached_property
    def id_map(self) -> Ints:
        """(height, width) int32: each pixel's id, 0 for none. Made when first asked for."""
        size, patches = self._size_and_patches()
        id_map = np.zeros(size, np.int32)
        for object_id, patch in zip(self.ids, patches, strict=True):
            id_map[patch.window][patch.mask] = object_id
        return id_map

    def rles(self) -> list[Rle]:
        """Each mask in COCO's run-length encoding, fit for JSON."""
        (height, width), patches = self._size_and_patches()
        return [encode_patch(patch, height, width) for patch in patches]

    def polygons(self, tolerance: float = 0, *, holes: bool = False) -> list[list[Ints]]:
        """For each object, the outline of each piece of its mask, as (corners, 2) x and y.

        An outline may stray by `tolerance` pixels, to save corners. With `holes`, those have
        outlines too.
        """
        if not 0 <= tolerance < 1e6:
            raise InputError(f"tolerance must be a number of pixels from 0, got {tolerance!r}")
        return [outlines_of(patch, tolerance, holes=holes) for patch in self._size_and_patches()[1]]

    def to_supervision(self, *, masks: bool = True) -> "supervision.Detections":
        """For supervision's annotators, zones and counters. Without `masks` it costs far less."""
        import supervision

        return supervision.Detections(
            xyxy=self.boxes.copy(),
            mask=self.masks if masks and self.patches is not None else None,
            confidence=self.scores.copy(),
            class_id=self.class_ids.copy(),
            tracker_id=self.ids.copy(),
            data={CLASS_NAME: np.array(self.labels, str)},
        )

    def _size_and_patches(self) -> tuple[tuple[int, ...], list[Patch]]:
        if self.image is None or self.patches is None:
            raise InputError("this frame had detections but no image, so it has no masks")
        return self.image.shape[:2], self.patches
