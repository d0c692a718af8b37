"""Settings for masks. Times are in seconds."""

from typing import Literal

from pydantic import Field

from masktrail.section import Section

Selection = Literal["blend", "net", "area", "both", "propagated", "detected"]


class MaskSettings(Section):
    detail: float = Field(0.6, gt=0, le=4)
    """Crop pixels to a frame pixel, among several objects."""
    budget: int = Field(70_000, ge=0)
    """Crop pixels in a frame. Past it, the objects lose detail."""
    flow_tolerance: float = Field(0.15, ge=0, le=1)
    """The error up to which optical flow moves a mask in the network's place; 0 for never."""
    hold_for: float = Field(0.038, ge=0, le=0.2)
    """Seconds that a calm mask only moves with its track; 0 for never. It needs optical flow on."""
    search_gap: float = Field(0.1, ge=0)
    """Seconds between two looks for a lost object."""
    selection: Selection = "blend"
    """How a keyframe chooses between the propagated and the detected mask."""
    appearance: bool = True
    """Association compares embeddings and colours."""
    camera_motion: bool = True
    """Move the crops with the background."""

    memory_slots: int = Field(4, ge=3, le=16)
    """Masks remembered of each object: the anchor, the latest, and periodic ones."""
    memory_period: float = Field(0.3, ge=0)
    """Seconds between an object's periodic memories."""
    memory_confidence: float = Field(0.7, ge=0, le=1)
    """A less sure mask is not remembered."""
    search_for: float = Field(1.0, ge=0)
    """Seconds that a lost object is searched for. Then only the detector can find it again."""

    min_area: int = Field(20, ge=0)
    """A detection whose mask has fewer pixels starts no track."""
    min_largest_piece: float = Field(0.4, ge=0, le=1)
    """A detection starts no track if its mask's largest piece is a smaller share of it."""
    max_known_share: float = Field(0.7, ge=0, le=1)
    """A detection starts no track if more of its mask is a known object's."""
