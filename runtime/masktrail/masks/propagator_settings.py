"""Which network makes the masks."""

from typing import Literal

from masktrail.section import Section


class PropagatorSettings(Section):
    name: Literal["stm"] = "stm"
