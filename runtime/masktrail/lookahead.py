"""Read a few items ahead of their use."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def read_ahead(items: Iterable[T], count: int) -> Iterator[tuple[T, bool]]:
    """Each item, and whether it is the last. An error comes after the items read before it."""
    waiting: deque[T] = deque()
    failure = None
    try:
        for item in items:
            waiting.append(item)
            if len(waiting) > count:
                yield waiting.popleft(), False
    except Exception as error:
        failure = error
    while waiting:
        yield waiting.popleft(), not waiting
    if failure:
        raise failure
