"""From the trained association net to a model folder."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from masktrail.detections import Detections
from masktrail.errors import InputError
from masktrail.models.folder import WEIGHTS
from masktrail.tracking.features import NetInputs
from masktrail.tracking.matching import IouMatcher
from masktrail.tracking.net_matcher import FOR_IMAGES, GRAPH, OUTPUTS
from masktrail.tracking.settings import TrackSettings
from masktrail.tracking.tracks import Tracks
from masktrail_export.association.model import AssociationNet
from masktrail_export.association.recorder import Recorder, concatenate, load_examples
from masktrail_export.graphs import compare_graph, export_graph

TRAINED = "association.safetensors"
TRAINED_FOR_IMAGES = "association-images.safetensors"
RECORDINGS, IMAGE_RECORDINGS = "association-episodes", "association-image-episodes"
_AXES = {
    "nodes": {0: "nodes"},
    "pairs": {0: "pairs"},
    "pair_nodes": {1: "pairs"},
    "node_pairs": {1: "nodes"},
}


def export_association(work: Path, folder: Path) -> None:
    """Make `folder` the model folder of the net that was trained in `work`."""
    for name in (TRAINED, TRAINED_FOR_IMAGES):
        if not (work / name).is_file():
            raise InputError(f"{work} has no {name}: train the association net first")
    _export(work / TRAINED, work / RECORDINGS, folder)
    _export(work / TRAINED_FOR_IMAGES, work / IMAGE_RECORDINGS, folder / FOR_IMAGES)


def _export(weights: Path, recordings: Path, folder: Path) -> None:
    net = AssociationNet()
    net.load_state_dict(load_file(weights))
    write_model_folder(net, folder)
    for recording in sorted(recordings.glob("*.npz"))[-1:]:
        compare_graph(net, _tensors(concatenate(load_examples(recording)[::20])), folder, GRAPH)


def write_model_folder(net: AssociationNet, folder: Path) -> None:
    inputs = _tensors(_small_scene())
    export_graph(net, inputs, OUTPUTS, folder, GRAPH, _AXES)
    save_file(net.state_dict(), folder / WEIGHTS)
    compare_graph(net, inputs, folder, GRAPH)


def _tensors(inputs: NetInputs) -> dict[str, Tensor]:
    return {name: torch.from_numpy(vars(inputs)[name]) for name in NetInputs.__annotations__}


def _small_scene() -> NetInputs:
    """Inputs with unequal numbers of tracks, detections and pairs."""
    recorder = Recorder(IouMatcher(0.2))
    tracks = Tracks(TrackSettings(), recorder)
    for count in (3, 4):
        tracks.predict(count / 10)
        rows = np.array([0, 0, 20, 50, 0.9, 0]) + np.outer(range(count), [15, 0, 15, 0, 0, 0])
        tracks.correct(Detections.from_rows(rows))
    return recorder.examples[0]
