"""Settings for regions. Points are shares of the frame's width and height."""

from masktrail.section import Section
from masktrail.sources.live.settings import Polygons


class RegionSettings(Section):
    watch: Polygons = ()
    """Polygons to track in, as shares of the width and height. With none, the whole frame."""
    ignore: Polygons = ()
    """Polygons not to track in."""
