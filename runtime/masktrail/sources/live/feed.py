"""What every live source offers."""

from dataclasses import dataclass
from typing import Literal, Protocol

from masktrail.frame import Frame

FeedState = Literal["connecting", "live", "frozen", "reconnecting", "ended"]


@dataclass(frozen=True)
class FeedStatus:
    state: FeedState = "connecting"
    problem: str | None = None  # why it is not live; never holds a password
    frame_rate: float = 0.0  # of the frames that arrive; 0 until it is known
    received: int = 0
    dropped: int = 0  # received, but replaced by a newer frame before anyone took them
    damaged: int = 0  # packets
    reconnects: int = 0


class Feed(Protocol):
    """It reads in the background from the moment it is opened. Threads may share it."""

    @property
    def status(self) -> FeedStatus: ...

    def take(self, timeout: float) -> Frame | None:
        """The newest frame that nobody has taken, or None if none comes in time or it has ended.

        Frames are numbered as they are received, so drops leave gaps. Their size may change.
        Raises InputError for a fault that waiting will not cure, found before the first frame.
        """

    def close(self) -> None:
        """Return at once, in every state, and wake whoever waits in `take`."""
