"""A state file that follows a running tracker."""

import logging
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from masktrail.errors import MasktrailError
from masktrail.record import Record
from masktrail.state.file import write_state
from masktrail.state.tracks import with_spare_ids
from masktrail.tracker import Tracker

_PERIOD = 5.0  # seconds
_SPARE_IDS = 1000  # after a crash, none is given again that was given since the last checkpoint

logger = logging.getLogger(__name__)


class StateKeeper:
    def __init__(self, path: Path, tracker: Tracker) -> None:
        self.restored = path.exists()
        if self.restored:
            tracker.load(path, new_clock=True)
        self._path, self._tracker = path, tracker
        self._writer = ThreadPoolExecutor(1, "masktrail-state")
        self._writing = self._writer.submit(lambda: None)
        self._due: float | None = None  # None until a frame has been tracked
        self._failing = False

    def checkpoint(self) -> None:
        """Call after each frame. A slow disk makes checkpoints rarer, and never delays a frame."""
        now = time.monotonic()
        if now >= (self._due or now) and self._writing.done():
            self._due = now + _PERIOD
            record = with_spare_ids(self._tracker.dump(), _SPARE_IDS)
            self._writing = self._writer.submit(self._write, record)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """A failure may have left a frame half done, so then the last checkpoint stays."""
        self._writer.shutdown()
        if self._due is not None and kind in (None, GeneratorExit):
            self._tracker.save(self._path)

    def _write(self, record: Record) -> None:
        try:
            write_state(self._path, record)
            self._failing = False
        except MasktrailError as error:
            if not self._failing:
                logger.warning("%s", error)
            self._failing = True
