"""Work that is shared between threads."""

import threading
from functools import partial

import pytest

from masktrail.cores import side_by_side


@pytest.mark.parametrize("count", [0, 1, 2, 9])
def test_each_call_is_made_once_and_answered_in_its_place(count):
    made, threads = [], threading.active_count()
    calls = [partial(lambda n: made.append(n) or n, n) for n in range(count)]
    assert side_by_side(calls, 3) == sorted(made) == list(range(count))
    assert threading.active_count() <= threads


def test_two_calls_run_at_once_and_a_helpers_error_reaches_the_caller():
    both = threading.Barrier(2, timeout=30)
    with pytest.raises(ZeroDivisionError):
        side_by_side([both.wait, lambda: both.wait() / 0], 2)
