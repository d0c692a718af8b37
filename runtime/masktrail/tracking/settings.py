"""Settings for identities. Times are in seconds."""

from typing import Literal

from pydantic import Field

from masktrail.section import Section


class TrackSettings(Section):
    association: Literal["net", "iou", "mask-iou"] = "net"
    """What matches detections with tracks: the net, the boxes' IoU or the masks' IoU."""
    min_iou: float = Field(0.2, gt=0, le=1)
    """The least overlap of a match, for `iou` and `mask-iou`."""
    max_objects: int = Field(320, ge=1, le=4096)
    """The most tracks at a time, lost ones included."""

    keep_score: float = Field(0.1, ge=0, le=1)
    """A weaker detection is ignored."""
    start_score: float = Field(0.5, ge=0, le=1)
    """A weaker detection only continues a track."""
    sure_score: float = Field(0.6, ge=0, le=1)
    """A weaker detection must be seen twice to get an id."""

    visible_confidence: float = Field(0.5, ge=0, le=1)
    """An object whose mask is less sure counts as hidden."""
    lost_for: float = Field(7.0, ge=0)
    """Seconds after which a lost track ends."""
    unconfirmed_for: float = Field(3.0, ge=0)
    """The most seconds that a mask may outvote the detector."""
    coast_for: float = Field(1.0, ge=0)
    """The most seconds that a covered box is reported unseen."""

    skip_plain_frames: bool = True
    """Without images, run the association net only on frames in which an identity is in doubt."""
    smooth_boxes: bool = True
    """The net blends a detection's box with the track's predictions."""
    shift_from_boxes: bool = True
    """Estimate the camera's motion from the detections when there is no image."""
