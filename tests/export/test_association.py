"""Recording, training and exporting the association net, on a made-up data folder."""

import numpy as np
import pytest
import torch

from masktrail.backends.select import open_backend
from masktrail.detections import Detections
from masktrail.errors import InputError
from masktrail.tracking.matchers import open_matcher
from masktrail.tracking.matching import IouMatcher
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.tracks import Tracks
from masktrail_export.association.export import TRAINED, TRAINED_FOR_IMAGES, export_association
from masktrail_export.association.losses import losses
from masktrail_export.association.model import AssociationNet
from masktrail_export.association.recorder import (
    Recorder,
    concatenate,
    load_examples,
    save_examples,
)
from masktrail_export.association.scenes import training_scenes
from masktrail_export.association.training import fit, record, train_association
from masktrail_export.association.walkers import square


@pytest.fixture(scope="module")
def walkers(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    rows = [
        [frame, walker, 90 * walker + frame * (2 - walker), 50 + 9 * walker, 40, 100, 0.9, 1]
        for frame in range(1, 61)
        for walker in range(1, 5)
    ]
    for name in ("mot17-train", "dancetrack"):
        for kind in ("gt", "det"):
            folder = data / "detections" / name / "walkers" / kind
            folder.mkdir(parents=True)
            np.savetxt(folder / f"{kind}.txt", rows, "%g", ",")
    return data


@pytest.fixture(scope="module")
def examples(walkers):
    return record(training_scenes(walkers), IouMatcher(0.2), 2, np.random.default_rng(0))


def test_the_recorder_answers_by_the_truth_where_the_matcher_errs():
    recorder = Recorder(IouMatcher(0.2))
    tracks = Tracks(TrackSettings(), recorder)
    boxes = np.array([[0.0, 0, 40, 100], [30, 0, 70, 100]])
    for time, ids in enumerate(([7, 8], [8, 7])):  # they change places
        recorder.show(np.array(ids), boxes)
        tracks.predict(time)
        tracks.correct(Detections(boxes, np.array([0.9, 0.8]), np.zeros(2, int)))
    (example,) = recorder.examples
    assert example.pair_nodes[:, example.matches].T.tolist() == [[0, 3], [1, 2]]


@pytest.mark.parametrize("seed", range(3))
def test_made_up_walkers_come_and_go_within_the_frame(seed):
    scene = square(np.random.default_rng(seed))
    truth = np.array([shot.truth for shot in scene.shots])
    there = np.isfinite(truth[..., 0])
    assert (there.any(axis=0) & ~there.all(axis=0)).any()
    assert (truth[there] >= 0).all()
    assert (truth[there][:, 2:] < np.add(scene.size[::-1], 1)).all()
    assert (truth[there][:, 2:] > truth[there][:, :2]).all()


def test_examples_survive_a_file(examples, tmp_path):
    save_examples(examples, tmp_path / "run.npz")
    before, after = concatenate(examples), concatenate(load_examples(tmp_path / "run.npz"))
    assert all(np.array_equal(array, vars(after)[name]) for name, array in vars(before).items())


def test_frames_in_a_batch_do_not_affect_each_other(examples):
    net = AssociationNet()

    def gains(example):
        return net(*map(torch.from_numpy, list(vars(example).values())[:4]))[0]

    apart = torch.cat([gains(example) for example in examples[::9]])
    assert torch.allclose(gains(concatenate(examples[::9])), apart, atol=1e-5)


def test_training_lowers_the_association_loss(examples):
    torch.manual_seed(0)
    net, everything = AssociationNet(), concatenate(examples)
    before = losses(net, everything)["association"]
    fit(net, examples, 60, np.random.default_rng(0))
    assert losses(net, everything)["association"] < before / 2


def test_a_resumed_training_equals_a_whole_one_and_its_export_loads(walkers, tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    rounds = ((1, 3), (1, 3))
    train_association(walkers, whole, rounds, rounds[:1])
    train_association(walkers, resumed, rounds[:1], ())
    train_association(walkers, resumed, rounds, rounds[:1])
    for name in (TRAINED, TRAINED_FOR_IMAGES):
        assert (whole / name).read_bytes() == (resumed / name).read_bytes()
    assert (whole / TRAINED).read_bytes() != (whole / TRAINED_FOR_IMAGES).read_bytes()

    export_association(whole, tmp_path / "association")
    tracks = Tracks(TrackSettings(), open_matcher(TrackSettings(), open_backend("cpu"), tmp_path))
    tracks.predict(0)
    assert tracks.correct(Detections.from_rows([[0, 0, 40, 100, 0.9, 0]])).born.tolist() == [True]


def test_missing_data_and_weights_are_named(tmp_path):
    with pytest.raises(InputError, match="mot17-train"):
        train_association(tmp_path, tmp_path)
    with pytest.raises(InputError, match=TRAINED):
        export_association(tmp_path, tmp_path)
