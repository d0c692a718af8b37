"""The detector's settings."""

from typing import Literal

from pydantic import Field

from masktrail.section import Section


class DetectorSettings(Section):
    name: str = "detr"  # or another that docs/detectors.md lists, or "none"
    # How large the network sees the frame; None is the detector's own default. For DETR, the side
    # of a square of the same area. For a YOLO graph of free shape, the longer side. For an export
    # of free shape, the shorter side.
    size: int | None = Field(None, ge=64, le=2048)
    max_overlap: float = Field(0.7, gt=0, le=1)  # boxes of a class with a higher IoU are duplicates
    # A second pass for small objects. "auto" is only when a live source has time to spare.
    closer: Literal["auto", "always", "never"] = "auto"
