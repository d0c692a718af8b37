"""The plain functions behind matching."""

import numpy as np
import pytest

from masktrail.boxes import box_intersections, touching_pairs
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


def gated(track_xs, detection_xs, gaps):
    tracks, found = (np.array([[x, 0.0, 40, 100] for x in xs]).T for xs in (track_xs, detection_xs))
    return gate(tracks[None, :2], tracks[2:], found, np.array(gaps), np.full(len(gaps), 9))


def test_the_gate_widens_with_time():
    assert gated([0, 0], [120], gaps=[0.03, 3])[:, 0].tolist() == [False, True]


def test_weak_detections_do_not_crowd_a_sure_one_out_of_the_gate():
    track, found = (
        np.array([[0.0, 0, 40, 100]]).T,
        np.array([[x, 0.0, 40, 100] for x in range(9)]).T,
    )
    scores = np.append(np.full(8, 0.2), 0.9)
    assert gate(track[None, :2], track[2:], found, np.ones(1), np.full(1, 9), scores)[0, -1]


def test_the_gate_bounds_the_partners_and_keeps_the_best():
    passed = gated(range(20), range(20), gaps=[0] * 20)
    assert max(passed.sum(axis=0).max(), passed.sum(axis=1).max()) == MAX_PARTNERS
    assert passed.diagonal().all()


@pytest.mark.parametrize("counts", [(0, 5), (5, 0), (40, 60)])
def test_touching_pairs_are_those_that_share_an_area(counts):
    random = np.random.default_rng(0)
    corners = (random.uniform(0, 300, (count, 2)) for count in counts)
    first, second = (np.hstack([low, low + random.uniform(1, 90, low.shape)]) for low in corners)
    expected = box_intersections(first, second).nonzero()
    assert np.array_equal(touching_pairs(first.T, second.T), expected)
