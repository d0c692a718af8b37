"""The time of a live stream: by its stamps while they are credible, else by their arrival."""

# A step between stamps that differs this much from the real one is a freeze or a restart.
TOLERANCE = 1.0
SHORTEST_STEP = 1e-4


class LiveClock:
    """Gives rising seconds from the first frame."""

    def __init__(self) -> None:
        self._time = 0.0
        self._stamp: float | None = None
        self._arrived: float | None = None
        self._catching_up = False

    def restart(self) -> None:
        """The stamps that follow have nothing to do with those before."""
        self._stamp = None

    def time_of(self, stamp: float | None, arrived: float, *, exact: bool = False) -> float:
        """`exact` stamps, such as a file's, count however late their frame is."""
        if self._arrived is not None:
            step = arrived - self._arrived
            if stamp is not None and self._stamp is not None and stamp > self._stamp:
                stamped = stamp - self._stamp
                step = stamped if exact else self._credible(stamped, step)
            self._time += max(step, SHORTEST_STEP)
        self._stamp, self._arrived = stamp, arrived
        return self._time

    def _credible(self, stamped: float, real: float) -> float:
        # Frames that were held up come in a rush, and the wait for them has been counted.
        rushing = self._catching_up and real < 0.75 * stamped
        self._catching_up = rushing or real - stamped > TOLERANCE
        return real if rushing or abs(real - stamped) > TOLERANCE else stamped
