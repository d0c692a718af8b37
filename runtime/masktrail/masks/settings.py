"""Settings for masks. Times are in seconds."""

from typing import Literal

from pydantic import Field

from masktrail.section import Section

Selection = Literal["blend", "net", "area", "both", "propagated", "detected"]


class MaskSettings(Section):
    detail: float = Field(0.6, gt=0, le=4)  # crop pixels to a frame pixel, among several objects
    budget: int = Field(70_000, ge=0)  # crop pixels in a frame; past it, they lose detail
    selection: Selection = "blend"  # between the propagated and the detected mask, on keyframes
    appearance: bool = True  # association compares embeddings and colours
    camera_motion: bool = True  # move the crops with the background

    memory_slots: int = Field(4, ge=3, le=16)  # the anchor, the latest, and periodic ones
    memory_period: float = Field(0.3, ge=0)
    memory_confidence: float = Field(0.7, ge=0, le=1)  # a less sure mask is not remembered
    search_for: float = Field(1.0, ge=0)  # then only the detector can find a lost object again

    # A detection starts no track if its mask is tiny, in pieces, or mostly a known object's.
    min_area: int = Field(20, ge=0)  # pixels
    min_largest_piece: float = Field(0.4, ge=0, le=1)
    max_known_share: float = Field(0.7, ge=0, le=1)
