"""Settings for saved outputs. Times are in seconds."""

from pydantic import Field

from masktrail.section import Section


class OutputSettings(Section):
    roll_every: float | None = Field(None, ge=1)
    """Seconds in each part of an output. With none, there is one part."""
    overwrite: bool = False
    """A live run replaces earlier recordings, as a run on files does."""
    backlog: float = Field(64, gt=0)
    """MB of live results that may wait for each output."""
