"""Time that never runs backwards, from stamps that may."""

DEFAULT_FRAME_RATE = 30.0
# A stamp this far behind starts a new count, as where two recordings were joined.
RESTART_SECONDS = 1.0
SAME_MOMENT = 1e-4  # seconds


class Clock:
    """Turns a stream's stamps into rising seconds from its first frame."""

    def __init__(self, frame_rate: float) -> None:
        self._step = 1 / frame_rate
        self._latest = -self._step
        self._offset: float | None = None
        self._stamp = 0.0  # the latest one given
        self._pace = self._step  # a screen recording's frames may come far faster than on average

    def time_of(self, stamp: float | None) -> float:
        """The next frame's time. A missing, repeated or late stamp counts as one frame's step."""
        time = self._latest + self._step
        if stamp is not None:
            rise, self._stamp = stamp - self._stamp, stamp
            if self._offset is None or stamp + self._offset < self._latest - RESTART_SECONDS:
                self._offset = time - stamp
            elif stamp + self._offset > self._latest + SAME_MOMENT:
                time = stamp + self._offset
                self._pace = min(time - self._latest, self._step)
            elif rise > SAME_MOMENT:
                # An earlier guess has overtaken the stamps. Half steps let them catch up.
                time = self._latest + min(rise, self._pace) / 2
            else:
                time = self._latest + self._pace
        self._latest = time
        return time
