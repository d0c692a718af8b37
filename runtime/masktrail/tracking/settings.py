"""Settings for identities. Times are in seconds."""

from typing import Literal

from pydantic import Field

from masktrail.section import Section


class TrackSettings(Section):
    association: Literal["net", "iou", "mask-iou"] = "net"
    min_iou: float = Field(0.2, gt=0, le=1)  # for "iou" and "mask-iou"
    max_objects: int = Field(128, ge=1, le=4096)  # lost ones included

    keep_score: float = Field(0.1, ge=0, le=1)  # a weaker detection is ignored
    start_score: float = Field(0.5, ge=0, le=1)  # a weaker one only continues a track
    sure_score: float = Field(0.6, ge=0, le=1)  # a weaker one must be seen twice to get an id

    visible_confidence: float = Field(0.5, ge=0, le=1)  # of the propagator
    lost_for: float = Field(7.0, ge=0)  # then a lost track ends
    unconfirmed_for: float = Field(3.0, ge=0)  # the longest that a mask may outvote the detector
    coast_for: float = Field(1.0, ge=0)  # the longest that a covered box is reported unseen

    smooth_boxes: bool = True  # the net blends a detection with the track's predictions
    shift_from_boxes: bool = True  # estimate camera motion from detections when there is no image
