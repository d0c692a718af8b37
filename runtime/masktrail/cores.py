"""How many cores this process has, and a way to keep them busy."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import cv2

T = TypeVar("T")


def usable_cores() -> int:
    """OpenCV's count heeds affinity masks and container quotas, which `os.cpu_count` does not."""
    return cv2.getNumberOfCPUs()


def side_by_side(calls: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Their results, made on the caller's thread and on helpers that end with this call.

    Helpers start from the last and the caller from the first, so it never waits for a helper
    that has found no core.
    """
    with ThreadPoolExecutor(threads - 1, "masktrail-helper") as helpers:
        offers = [helpers.submit(call) for call in calls[:0:-1]][::-1]
        results = [call() for call in calls[:1]]
        for call, offer in zip(calls[1:], offers, strict=True):
            results.append(call() if offer.cancel() else offer.result())
        return results
