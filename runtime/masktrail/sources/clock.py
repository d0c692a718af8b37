"""Time that never runs backwards, from stamps that may."""

DEFAULT_FRAME_RATE = 30.0
# A stamp this far behind starts a new count, as where two recordings were joined.
RESTART_SECONDS = 1.0


class Clock:
    """Turns a stream's stamps into rising seconds from its first frame."""

    def __init__(self, frame_rate: float) -> None:
        self._step = 1 / frame_rate
        self._latest = -self._step
        self._offset: float | None = None

    def time_of(self, stamp: float | None) -> float:
        """The next frame's time. A missing, repeated or late stamp counts as one frame's step."""
        time = self._latest + self._step
        if stamp is not None:
            if self._offset is None or stamp + self._offset < self._latest - RESTART_SECONDS:
                self._offset = time - stamp
            elif stamp + self._offset > self._latest + self._step / 100:
                time = stamp + self._offset
        self._latest = time
        return time
