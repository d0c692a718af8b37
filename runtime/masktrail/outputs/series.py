"""One output of one source, as a series of parts."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from av import FFmpegError

from masktrail.errors import InputError, MasktrailError
from masktrail.outputs.naming import TIME, claim_part, holds_recording, is_stream
from masktrail.outputs.writer import Writer
from masktrail.result import Result

logger = logging.getLogger(__name__)


class Series:
    """Opens a part for the first result, for each new period, and when a part can take no more."""

    def __init__(
        self,
        pattern: Path,
        open_part: Callable[[Path], Writer],
        *,
        is_folder: bool,
        roll_every: float | None,
        overwrite: bool,
    ) -> None:
        self.path = pattern  # of the latest part, once there is one
        self._pattern = pattern
        self._open_part = open_part
        self._is_folder = is_folder
        self._is_stream = is_stream(pattern)
        self._roll_every = roll_every
        self._overwrite = overwrite
        self._started = time.time()
        self._part: Writer | None = None
        self._period = 0.0

    def write(self, result: Result) -> None:
        clock = result.time if result.utc is None else result.utc
        period = clock // self._roll_every if self._roll_every else 0
        if self._part is None:
            with self._naming_failures(InputError):
                self._part = self._open(result, keep_name=self._can_keep_name())
        elif not self._is_stream and (period != self._period or not self._part.accepts(result)):
            self.close()
            with self._naming_failures():
                self._part = self._open(result, keep_name=False)
        self._period = period
        with self._naming_failures():
            self._part.write(result)

    def close(self) -> None:
        part, self._part = self._part, None
        if part:
            with self._naming_failures():
                part.close()

    def _can_keep_name(self) -> bool:
        if self._is_stream:
            return True
        if self._wants_times():
            return False
        return self._overwrite or not holds_recording(self._pattern)

    def _wants_times(self) -> bool:
        return bool(self._roll_every) or TIME in str(self._pattern)

    def _open(self, first: Result, *, keep_name: bool) -> Writer:
        if keep_name:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        else:
            utc = self._started + first.time if first.utc is None else first.utc
            self.path = claim_part(self._pattern, utc, is_folder=self._is_folder)
            if not self._wants_times():
                logger.info("%s is kept as it is; writing to %s", self._pattern, self.path)
        return self._open_part(self.path)

    @contextmanager
    def _naming_failures(self, kind: type[MasktrailError] = MasktrailError) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise  # the reader has had enough, as with `| head`; that needs no message
        except (OSError, FFmpegError) as error:
            raise kind(f"can't write {self.path}: {error.strerror or error}") from None
