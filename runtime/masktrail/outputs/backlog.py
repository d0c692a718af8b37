"""Writing in the background, so that a slow output costs results and not tracking time."""

import logging
import math
import time
from collections import deque
from contextlib import closing
from dataclasses import replace
from threading import Condition, Thread

import numpy as np

from masktrail.outputs.series import Series
from masktrail.result import Event, Result

logger = logging.getLogger(__name__)

RESULT_BYTES = 4096  # about what a result takes without its pixels
MAX_CARRIED_EVENTS = 10_000
WARN_EVERY = 60.0  # seconds
DRAINING_SHARE = 0.6  # of the time allowed for closing; the rest is for ending the file


class Backlog:
    """Results wait here for one output, up to a number of bytes. Further ones are skipped."""

    def __init__(self, output: Series, max_bytes: float, *, keep_images: bool) -> None:
        self.skipped = 0
        self._output = output
        self._max_bytes = max_bytes
        self._keep_images = keep_images
        self._waiting: deque[Result] = deque()
        self._bytes = 0
        self._carried: deque[Event] = deque(maxlen=MAX_CARRIED_EVENTS)
        self._warned = -math.inf
        self._deadline: float | None = None  # set once it is told to finish
        self._failure: Exception | None = None
        self._changed = Condition()
        # A daemon, since a write to a dead disk or an unread pipe may never return.
        self._thread = Thread(target=self._work, name="masktrail-output", daemon=True)
        self._thread.start()

    def write(self, result: Result) -> None:
        """Never waits. Once the output has failed, every result is skipped."""
        if not self._thread.is_alive():
            self.skipped += 1
        elif not self._admit(result):
            self.skipped += 1
            self._carried.extend(result.events)  # readers rely on seeing every start and end
            if time.monotonic() > self._warned + WARN_EVERY:
                self._warned = time.monotonic()
                logger.warning("%s is too slow, so frames are left out of it", self._output.path)

    def finish(self, timeout: float) -> None:
        """Start to close, so that several outputs can use the same time."""
        with self._changed:
            self._deadline = time.monotonic() + timeout
            self._changed.notify()

    def wait(self) -> None:
        """Until the output is closed, or the time given to `finish` is over."""
        assert self._deadline is not None
        self._thread.join(DRAINING_SHARE * (self._deadline - time.monotonic()))
        with self._changed:
            unwritten = len(self._waiting)
            self._waiting.clear()
        self.skipped += unwritten
        self._thread.join(self._deadline - time.monotonic())
        self.raise_failure()
        if unwritten or self._thread.is_alive():
            logger.warning("%s is too slow, so its last frames are left out", self._output.path)

    def _admit(self, result: Result) -> bool:
        image = result.image
        if image is not None and not self._keep_images:
            image = np.broadcast_to(np.uint8(0), image.shape)  # the size without the pixels
        # A copy also leaves behind the whole-frame masks that others have asked the result for.
        result = replace(result, image=image, events=[*self._carried, *result.events])
        weight = self._weigh(result)
        with self._changed:
            if self._waiting and self._bytes + weight > self._max_bytes:
                return False
            self._waiting.append(result)
            self._bytes += weight
            self._changed.notify()
        self._carried.clear()
        return True

    def _weigh(self, result: Result) -> int:
        image = result.image.nbytes if self._keep_images and result.image is not None else 0
        return RESULT_BYTES + image + sum(patch.mask.nbytes for patch in result.patches or ())

    def _work(self) -> None:
        try:
            with closing(self._output):
                while (result := self._next()) is not None:
                    self._output.write(result)
        except Exception as error:
            self._failure = error

    def _next(self) -> Result | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._deadline is not None)
            if not self._waiting:
                return None
            result = self._waiting.popleft()
            self._bytes -= self._weigh(result)
            return result

    def raise_failure(self) -> None:
        """Raise what stopped the output, if anything has; but only once."""
        if failure := self._failure:
            self._failure = None
            with self._changed:
                self.skipped += len(self._waiting)
                self._waiting.clear()
            raise failure
