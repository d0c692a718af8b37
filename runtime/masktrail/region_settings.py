"""Settings for regions. Points are shares of the frame's width and height."""

from masktrail.section import Section
from masktrail.sources.live.settings import Polygon


class RegionSettings(Section):
    watch: tuple[Polygon, ...] = ()  # none: the whole frame
    ignore: tuple[Polygon, ...] = ()
