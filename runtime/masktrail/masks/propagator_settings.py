"""Which network makes the masks."""

from typing import Literal

from pydantic import Field

from masktrail.section import Section

LARGEST_SIZE = 1024


class PropagatorSettings(Section):
    name: Literal["stm", "sam"] = "stm"
    """The crop STM, or SAM 2.1, which the other settings here are for."""
    model: str = Field("tiny", min_length=1)
    """`tiny`; `small`, `base-plus` or `large` after `masktrail export --sam`; or such a folder."""
    size: int = Field(512, ge=256, le=LARGEST_SIZE, multiple_of=64)
    """The side of the square that frames are resized to, in pixels: a multiple of 64."""
    windows: bool = True
    """On the CPU, each object reads only the part of the image pass around it."""
