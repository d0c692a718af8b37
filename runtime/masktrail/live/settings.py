"""Settings for tracking against the clock. Times are in seconds."""

from pydantic import Field

from masktrail.section import Section


class LiveSettings(Section):
    latency: float = Field(0.08, gt=0)
    """The budget in seconds, from a frame's arrival to its result."""
    keyframe_gap: float = Field(0.2, ge=0)
    """A slow camera gets keyframes this many seconds apart."""
