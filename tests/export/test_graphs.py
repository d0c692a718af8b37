"""The way from a PyTorch module to a runner: export, calibration, joining and quantising."""

from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import save_file
from torch import nn
from torch.nn import functional

from masktrail.backends.select import open_backend
from masktrail.errors import MasktrailError
from masktrail.models.join import join
from masktrail.models.quantise import Ranges, quantise
from masktrail.models.store import load_graph
from masktrail_export.calibration import Histogram, calibrate
from masktrail_export.graphs import compare_graph, export_graph


class Net(nn.Module):
    """One of each thing that the quantiser knows."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16))
        self.block = nn.Sequential(nn.Conv2d(16, 16, 3, 1, 1), nn.BatchNorm2d(16))
        self.fuse = nn.Conv2d(35, 16, 3, 1, 1, bias=False)
        self.linear = nn.Linear(16, 8)
        self.head = nn.Conv2d(16, 1, 1)
        for norm in (self.stem[1], self.block[1]):
            norm.running_mean.normal_(0, 0.2)
            norm.running_var.uniform_(0.5, 2)

    def forward(self, image):
        fine = self.stem(image).relu()
        coarse = functional.max_pool2d(fine, 3, 2, 1)
        coarse = (coarse + self.block(coarse)).relu()
        enlarged = functional.interpolate(coarse, scale_factor=2.0, mode="bilinear")
        fused = self.fuse(torch.cat([fine, enlarged, image], 1)).relu()
        tokens = self.linear(coarse.flatten(2).transpose(1, 2))
        return self.head(fused), tokens @ tokens.transpose(1, 2)


def images(*shape):
    return {"image": torch.rand(*shape, generator=torch.Generator().manual_seed(sum(shape)))}


@pytest.fixture(scope="module")
def net():
    torch.manual_seed(0)
    return Net().eval()


@pytest.fixture(scope="module")
def folder(net, tmp_path_factory):
    folder = tmp_path_factory.mktemp("net")
    save_file(net.state_dict(), folder / "weights.safetensors")
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    export_graph(net, images(2, 3, 16, 24), ["mask", "affinity"], folder, "net", axes)
    calibrate(folder, "net", [images(8, 3, 16, 24), images(3, 3, 32, 16)], keep_float=["head."])
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_CACHE", str(tmp_path))
    return tmp_path


def test_graph_matches_pytorch_at_other_sizes(net, folder):
    assert compare_graph(net, images(1, 3, 40, 8), folder, "net") < 1e-5


def test_comparison_notices_other_weights(folder):
    with pytest.raises(MasktrailError, match="differs from PyTorch"):
        compare_graph(Net(), images(1, 3, 16, 16), folder, "net")


def test_graph_holds_no_weights_and_no_paths(net, folder):
    graph = onnx.load(folder / "net.onnx").graph
    assert {port.name for port in graph.input} - set(net.state_dict()) == {"image"}
    assert Path(__file__).name.encode() not in (folder / "net.onnx").read_bytes()


def test_int8_is_close_to_pytorch_and_stays_in_integers(net, folder):
    inputs = images(3, 3, 24, 16)
    runner = load_graph(open_backend("cpu"), folder, "net", sizes={"height": 24, "width": 16})
    outputs = runner.run({"image": inputs["image"].numpy()})
    with torch.no_grad():
        for output, expected in zip(outputs.values(), net(inputs["image"]), strict=True):
            assert np.abs(output - expected.numpy()).mean() < 0.02 * expected.abs().max()
    assert runner.inputs["image"].shape == (None, 3, 24, 16)
    model = join(folder, "net", {"height": 24, "width": 16})
    quantise(model, Ranges.read(folder / "net.ranges.json"))
    operators = Counter(node.op_type for node in model.graph.node)
    assert (operators["QLinearConv"], operators["Conv"]) == (3, 1)
    assert (operators["MatMulIntegerToFloat"], operators["MatMul"]) == (1, 1)
    assert (operators["QuantizeLinear"], operators["DequantizeLinear"]) == (2, 2)


def test_an_operator_that_tensorrt_lacks_is_refused(tmp_path):
    class Where(nn.Module):
        def forward(self, image):
            return image.nonzero()

    with pytest.raises(MasktrailError, match="NonZero"):
        export_graph(Where(), images(4), ["where"], tmp_path, "where")


def test_a_range_gives_up_a_rare_outlier():
    histogram = Histogram()
    histogram.add(np.random.default_rng(0).random(4_000_000, np.float32))
    histogram.add(np.array([10], np.float32))
    low, high = histogram.range()
    assert low == 0
    assert 1 <= high < 5
