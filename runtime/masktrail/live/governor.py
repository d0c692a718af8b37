"""What to give up so that frames stay on time: first detail, then keyframes too."""

_LEAST_DETAIL = 0.05
# Shares of the time that a frame may take. Above the first, work is given up; below the second,
# it is taken back.
_DETAIL_LOADS, _KEYFRAME_LOADS = (0.8, 0.6), (0.9, 0.8)
_CUT, _RAISE, _REST_STEP = 0.92, 1.015, 0.03  # for each frame
_BUSY_SHARES = (0.45, 0.15)  # at which a closer look, for twice the time, stops and starts
_SMOOTHING = 0.2
_WORST_LOAD = 2.0  # so that one hiccup costs little


class Governor:
    def __init__(self, latency: float) -> None:
        self._latency = latency
        self._load, self._busy = 0.0, 1.0
        self.has_time_to_spare = False
        self.detail = 1.0  # the share of crop pixels to use
        self.rest = 0.0  # from 0, for keyframes as usual, to 1, for as few as new objects can bear

    def note(self, seconds: float, frame_rate: float) -> None:
        """A frame took this long, where frames arrive at this rate (0 if unknown)."""
        load = min(seconds * max(frame_rate, 1 / self._latency), _WORST_LOAD)
        load = self._load = self._load + _SMOOTHING * (load - self._load)
        if load > _KEYFRAME_LOADS[0] and self.detail == _LEAST_DETAIL:
            self.rest = min(self.rest + _REST_STEP, 1.0)
        elif load < _KEYFRAME_LOADS[1]:
            self.rest = max(self.rest - _REST_STEP, 0.0)
        if load > _DETAIL_LOADS[0]:
            self.detail = max(self.detail * _CUT, _LEAST_DETAIL)
        elif load < _DETAIL_LOADS[1] and not self.rest:
            self.detail = min(self.detail * _RAISE, 1.0)

    def note_keyframe(self, busy: float) -> None:
        """The detector's answer was awaited for this share of the time since the one before."""
        self._busy += _SMOOTHING * (busy - self._busy)
        limit = _BUSY_SHARES[0] if self.has_time_to_spare else _BUSY_SHARES[1]
        self.has_time_to_spare = self._busy < limit and self.detail == 1
