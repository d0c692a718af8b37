"""The detector's settings."""

from typing import Literal

from pydantic import Field

from masktrail.section import Section


class DetectorSettings(Section):
    name: str = "detr"
    """As `--detector`: `detr`, `hf:ORG/MODEL`, a model folder, a YOLO file, or `none`."""
    size: int | None = Field(None, ge=64, le=2048)
    """How large the network sees the frame, in pixels; none is the detector's own default. For
    DETR, the side of a square of the same area. For a YOLO graph of free shape, the longer side.
    For an export of free shape, the shorter side."""
    max_overlap: float = Field(0.7, gt=0, le=1)
    """Boxes of one class with a higher IoU are duplicates."""
    closer: Literal["auto", "always", "never"] = "auto"
    """A second pass for small objects. `auto` is only when a live source has time to spare."""
    int8: Literal["auto"] | bool = "auto"
    """Whether the detector shares a precision of int8; auto is for a YOLO file only if it passes a
    trial against FP32."""
