"""What to give up so that frames stay on time: first detail, then keyframes too."""

_LEAST_DETAIL = 0.05
_REST_BELOW = 0.25  # of detail; there most crops are as small as they can be
_HIGH, _LOW = 0.8, 0.6  # shares of the time that a frame may take
_CUT, _RAISE = 0.92, 1.015  # for each frame
_SMOOTHING = 0.2
_WORST_LOAD = 2.0  # so that one hiccup costs little


class Governor:
    def __init__(self, latency: float) -> None:
        self._latency = latency
        self._load = 0.0
        self.detail = 1.0  # the share of crop pixels to use

    @property
    def rest(self) -> float:
        """From 0, for keyframes as usual, to 1, for as few as new objects can bear."""
        return max(_REST_BELOW - self.detail, 0) / (_REST_BELOW - _LEAST_DETAIL)

    def note(self, seconds: float, frame_rate: float) -> None:
        """A frame took this long, where frames arrive at this rate (0 if unknown)."""
        load = min(seconds * max(frame_rate, 1 / self._latency), _WORST_LOAD)
        self._load += _SMOOTHING * (load - self._load)
        if self._load > _HIGH:
            self.detail = max(self.detail * _CUT, _LEAST_DETAIL)
        elif self._load < _LOW:
            self.detail = min(self.detail * _RAISE, 1.0)
