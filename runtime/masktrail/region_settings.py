"""Settings for regions. Points are shares of the frame's width and height."""

from masktrail.section import Section
from masktrail.sources.live.settings import Polygons


class RegionSettings(Section):
    watch: Polygons = ()  # none: the whole frame
    ignore: Polygons = ()
