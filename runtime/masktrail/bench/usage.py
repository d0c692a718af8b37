"""What this process takes of the machine while a case is measured."""

from threading import Event, Thread
from time import perf_counter, process_time

import psutil

SAMPLE_EVERY = 0.02  # seconds


class Usage:
    """The system's own peak would count loading and warm-up, so memory is sampled instead."""

    seconds: float
    cores: float
    memory_mb = 0.0

    def __enter__(self) -> "Usage":
        self._done = Event()
        self._sampler = Thread(target=self._sample, daemon=True)
        self._sampler.start()
        self._started = perf_counter(), process_time()
        return self

    def __exit__(self, *_: object) -> None:
        self.seconds = perf_counter() - self._started[0]
        self.cores = (process_time() - self._started[1]) / self.seconds
        self._done.set()
        self._sampler.join()

    def _sample(self) -> None:
        process = psutil.Process()
        while True:
            self.memory_mb = max(self.memory_mb, process.memory_info().rss / 1e6)
            if self._done.wait(SAMPLE_EVERY):
                return
