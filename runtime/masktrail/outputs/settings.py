"""Settings for saved outputs. Times are in seconds."""

from pydantic import Field

from masktrail.section import Section


class OutputSettings(Section):
    roll_every: float | None = Field(None, ge=1)  # the length of a part; None for one part
    overwrite: bool = False  # a live run replaces earlier recordings, as a run on files does
    backlog: float = Field(64, gt=0)  # MB of live results that may wait for each output
