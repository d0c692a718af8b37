"""Write one result while the next is being tracked."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

from masktrail.outputs.writer import Writer
from masktrail.result import Result


class WriteBehind(Writer):
    """For a file's results: unlike a `Backlog` it skips none. A failure is raised one call late."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._thread = ThreadPoolExecutor(1, "masktrail-writer")
        self._pending: Future[None] | None = None

    def write(self, result: Result) -> None:
        self._wait()
        self._pending = self._thread.submit(self._writer.write, result)

    def close(self) -> None:
        with closing(self._writer), self._thread:
            self._wait()

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending:
            pending.result()
