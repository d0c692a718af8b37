"""The plain functions behind matching."""

import numpy as np

from masktrail.tracking.gate import MAX_PARTNERS, gate
from masktrail.tracking.matching import assign


def test_assign_maximises_the_total_and_takes_no_loss():
    gains = np.array([[5.0, 4, -1], [4, -9, -1], [-1, -1, -1], [0, 0, 0]])
    assert [part.tolist() for part in assign(gains)] == [[0, 1], [1, 0]]


def test_assign_prefers_one_great_pair_to_two_small_ones():
    assert [part.tolist() for part in assign(np.array([[9.0, 1], [1, -50]]))] == [[0], [0]]


def test_assign_accepts_empty_sides():
    for shape in ((0, 3), (3, 0), (0, 0)):
        assert [len(part) for part in assign(np.zeros(shape))] == [0, 0]


def test_the_gate_widens_with_time():
    guesses = np.tile([0.0, 0, 40, 100], (2, 1, 1))
    passed = gate(guesses, np.array([[120.0, 0, 160, 100]]), np.array([0.03, 3]), np.array([9, 9]))
    assert passed[:, 0].tolist() == [False, True]


def test_the_gate_bounds_the_partners_and_keeps_the_best():
    boxes = np.array([0.0, 0, 40, 100]) + np.outer(range(20), [1, 0, 1, 0])
    passed = gate(boxes[:, None], boxes, np.zeros(20), np.full(20, 9))
    assert max(passed.sum(axis=0).max(), passed.sum(axis=1).max()) == MAX_PARTNERS
    assert passed.diagonal().all()
