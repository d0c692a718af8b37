import cv2
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from masktrail.masks.selection import MEASURES
from masktrail.models.folder import WEIGHTS
from masktrail.models.store import SHIPPED
from masktrail_export.data.clips import cut_clips, draw_starts
from masktrail_export.data.corpus import Corpus
from masktrail_export.data.footage import Footage
from masktrail_export.fitting import fit
from masktrail_export.graphs import compare_graph
from masktrail_export.selector.model import SelectorNet
from masktrail_export.selector.training import fit_selector
from masktrail_export.stm import thinning, training
from masktrail_export.stm.appearance import AppearanceHead
from masktrail_export.stm.appearance_training import train_appearance
from masktrail_export.stm.graphs import GRAPHS
from masktrail_export.stm.model import CropStm, load_stm, save_weights
from masktrail_export.stm.unroll import clip_losses
from scenes import ball_frame


def shipped(name):
    graph = GRAPHS[name](CropStm(), AppearanceHead())
    graph.load_state_dict(load_file(SHIPPED / "stm" / WEIGHTS))
    return graph.eval()


@pytest.fixture
def corpus(tmp_path):
    footage = []
    for x in (100, 180, 260):
        image, mask = ball_frame(x)
        cv2.imwrite(str(tmp_path / f"{x}.jpg"), image)
        Footage("coco", f"{x}.jpg", [0], mask[None].astype(np.uint8), 1).save(tmp_path / "a.npz")
        footage.append(Footage.load(tmp_path / "a.npz"))
    torch.manual_seed(0)
    return Corpus(tmp_path, footage, torch.device("cpu"))


@pytest.mark.parametrize("size", [64, 192])
def test_the_shipped_graphs_agree_with_pytorch_on_real_frames(demo_frames, size):
    cuts = [cv2.resize(frame[180:340, 220:310], (size, size)) for frame in demo_frames[:3]]
    crops, priors = torch.from_numpy(np.stack(cuts)), torch.zeros(3, 3, size, size).byte()
    priors[:, :2, size // 4 : -size // 4, size // 3 : -size // 3] = 1
    inputs = {"crops": crops, "priors": priors[:, :1].contiguous()}
    with torch.no_grad():
        entries, verdicts, _ = shipped("memorise")(*inputs.values())
    full = {"crops": crops, "priors": priors, "memory": entries[:, None].repeat(1, 4, 1, 1)}
    for name, given in (("memorise", inputs), ("segment", inputs), ("propagate", full)):
        assert compare_graph(shipped(name), given, SHIPPED / "stm", name) < 1e-3
    net = SelectorNet()
    net.load_state_dict(load_file(SHIPPED / "selector" / WEIGHTS))
    pairs = {"verdicts": verdicts[[[0, 1], [1, 2]], :], "measures": torch.rand(2, 2, MEASURES)}
    assert compare_graph(net, pairs, SHIPPED / "selector", "selector") < 1e-3


def test_the_shipped_weights_follow_objects_through_training_clips(corpus):
    clips = cut_clips(corpus, draw_starts(corpus.sightings, 12, 64), 3, 64)
    with torch.no_grad():
        losses = clip_losses(shipped("propagate").stm, clips)
    assert losses["iou"] > 0.6
    assert losses["iou from box"] > 0.6


def test_training_changes_the_weights_and_leaves_files_that_load(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(training, "ROTA", ((64, 40),))
    save_weights(shipped("propagate").stm, tmp_path / "start")
    training.train_stm(corpus, tmp_path, 0.02, tmp_path / "start")
    train_appearance(corpus, tmp_path, 0.01)
    before, after = (
        load_stm(tmp_path / name).state_dict() for name in ("start", "stm.safetensors")
    )
    assert all(tensor.isfinite().all() for tensor in after.values())
    assert any(not torch.equal(before[name], after[name]) for name in before)
    AppearanceHead().load_state_dict(load_file(tmp_path / "appearance.safetensors"))


def test_fitting_goes_on_from_its_checkpoint(tmp_path):
    steps = []

    def run(minutes):
        model = torch.nn.Linear(1, 1)
        groups = [{"params": list(model.parameters()), "lr": 0.05}]

        def losses(step):
            steps.append(step)
            return {"error": (model(torch.ones(1)) - 3).square().sum()}

        return fit(model, groups, lambda step, _: step, losses, tmp_path / "fit", minutes)

    first, count = run(0.002), len(steps)
    assert torch.equal(run(0.002).weight, first.weight)
    assert len(steps) == count
    run(0.05)
    assert steps == list(range(1, len(steps) + 1))
    assert len(steps) > count


def test_selector_net_learns_which_candidate_is_closer_to_the_truth():
    random = np.random.default_rng(0)
    measures = random.random((600, 2, MEASURES), np.float32)
    verdicts, ious = random.random((600, 2, 64), np.float32), measures[..., 0]
    net = fit_selector({"verdicts": verdicts[:400], "measures": measures[:400], "ious": ious[:400]})
    chosen = net(torch.from_numpy(verdicts[400:]), torch.from_numpy(measures[400:])).argmax(dim=1)
    assert (chosen.numpy() == ious[400:].argmax(axis=1)).mean() > 0.85


def test_the_shipped_thin_graphs_agree_with_pytorch(demo_frames):
    thin, folder = thinning.thinned(shipped("memorise")), SHIPPED / "stm" / "thin"
    thin.load_state_dict(load_file(folder / WEIGHTS))
    cuts = [cv2.resize(frame[180:340, 220:310], (64, 64)) for frame in demo_frames[:2]]
    crops, priors = torch.from_numpy(np.stack(cuts)), torch.zeros(2, 3, 64, 64).byte()
    priors[:, :2, 16:48, 20:44] = 1
    cases = {
        "segment": {"crops": crops, "priors": priors[:, :1].contiguous()},
        "propagate": {"crops": crops, "priors": priors, "memory": torch.rand(2, 4, 64, 64)},
    }
    for name, inputs in cases.items():
        module = GRAPHS[name](thin.stm, thin.appearance).eval()
        assert compare_graph(module, inputs, folder, name) < 1e-3


def test_a_thin_copy_is_smaller_and_learns_from_the_full_stm(corpus, tmp_path, monkeypatch):
    full = shipped("memorise")
    save_weights(full.stm, tmp_path / "stm.safetensors")
    save_weights(full.appearance, tmp_path / "appearance.safetensors")
    monkeypatch.setattr(thinning, "ROTA", ((64, 2),))
    thinning.train_thin(corpus, tmp_path, minutes=0.01)
    before, after = (
        torch.nn.utils.parameters_to_vector(model.parameters())
        for model in (thinning.thinned(full), thinning.load_thin(tmp_path))
    )
    assert len(after) < 0.5 * sum(value.numel() for value in full.parameters())
    assert after.isfinite().all()
    assert not torch.equal(before, after)
