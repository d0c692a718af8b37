"""Read the next frames while the caller tracks this one."""

from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from masktrail.frame import Frame

_AHEAD = 4  # frames; enough to go on with while the detector has the other core


def prefetched(frames: Generator[Frame]) -> Generator[Frame]:
    """Decoding and converting release the GIL, so another core can do them."""
    with closing(frames), ThreadPoolExecutor(1, "masktrail-reader") as reader:
        coming = deque(reader.submit(next, frames, None) for _ in range(_AHEAD))
        while frame := coming.popleft().result():
            coming.append(reader.submit(next, frames, None))
            yield frame
