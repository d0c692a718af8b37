"""Read the next frame while the caller tracks this one."""

from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from masktrail.frame import Frame


def prefetched(frames: Generator[Frame]) -> Generator[Frame]:
    """Decoding and converting release the GIL, so another core can do them."""
    with closing(frames), ThreadPoolExecutor(1, "masktrail-reader") as reader:
        coming = reader.submit(next, frames, None)
        while frame := coming.result():
            coming = reader.submit(next, frames, None)
            yield frame
