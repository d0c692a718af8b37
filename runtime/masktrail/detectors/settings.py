"""The detector's settings."""

from pydantic import Field

from masktrail.section import Section


class DetectorSettings(Section):
    name: str = "detr"  # "detr", a YOLO file "FILE.onnx", or "none"
    # How large the network sees the frame; None is the detector's own default. For DETR, the side
    # of a square of the same area. For a YOLO graph of free shape, the longer side.
    size: int | None = Field(None, ge=64, le=2048)
    max_overlap: float = Field(0.7, gt=0, le=1)  # boxes of a class with a higher IoU are duplicates
