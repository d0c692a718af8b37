"""Model folders and the cache, on a graph of one convolution."""

import hashlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from safetensors.numpy import save_file

from masktrail.backends.select import open_backend
from masktrail.errors import InputError, MasktrailError
from masktrail.models import cache
from masktrail.models.folder import Manifest
from masktrail.models.join import WEIGHT_MARK
from masktrail.models.quantise import Ranges
from masktrail.models.store import load_graph

ONES = {"x": np.ones((2, 64, 4, 4), np.float32)}


def save_weights(folder, value, shape=(16, 64, 1, 1)):
    save_file({"conv.weight": np.full(shape, value, np.float16)}, folder / "weights.safetensors")


def write_manifest(folder, sha256):
    manifest = Manifest(repository="no/such", file="x.safetensors", revision="main", sha256=sha256)
    (folder / "weights.json").write_text(manifest.model_dump_json())


def load_in_new_process(folder, then=""):
    code = (
        "import sys, pathlib\n"
        "from masktrail.backends.select import open_backend\n"
        "from masktrail.models.store import load_graph\n"
        f"load_graph(open_backend('cpu'), pathlib.Path(sys.argv[1]), 'sum')\n{then}"
    )
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-c", code, folder]
    return subprocess.run(command, env=offline, capture_output=True, text=True)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_CACHE", str(tmp_path / "cache"))
    port, real = helper.make_tensor_value_info, TensorProto.FLOAT
    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "conv.weight"], ["y"])],
        "sum",
        [
            port("x", real, ["batch", 64, "side", "side"]),
            port("conv.weight", real, [16, 64, 1, 1], WEIGHT_MARK),
        ],
        [port("y", real, ["batch", 16, "side", "side"])],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    onnx.save(model, tmp_path / "sum.onnx")
    ranges = Ranges(layers=["y"], tensors={"x": (0, 1), "y": (0, 100)})
    (tmp_path / "sum.ranges.json").write_text(ranges.model_dump_json())
    save_weights(tmp_path, 1)
    return tmp_path


def total(folder, precision):
    return load_graph(open_backend("cpu", precision), folder, "sum").run(ONES)["y"].mean()


def test_int8_does_not_saturate_on_the_largest_products(folder):
    assert total(folder, "fp32") == 64
    assert 0 < abs(total(folder, "int8") - 64) < 0.2


def test_a_graph_without_ranges_runs_in_fp32(folder):
    (folder / "sum.ranges.json").unlink()
    assert total(folder, "int8") == 64


def test_new_weights_are_not_hidden_by_the_cache(folder):
    assert total(folder, "fp32") == 64
    save_weights(folder, 0.5)
    assert total(folder, "fp32") == 32


def test_sizes_fix_named_dimensions(folder):
    for side in (4, 8):
        runner = load_graph(open_backend("cpu"), folder, "sum", sizes={"side": side})
        assert runner.inputs["x"].shape == (None, 64, side, side)


def test_first_uses_may_overlap(folder):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(total, [folder] * 4, ["fp32"] * 4)) == [64] * 4
    assert len(list((folder / "cache").iterdir())) == 1


def test_a_damaged_cache_entry_is_made_again(folder):
    total(folder, "fp32")
    next((folder / "cache").iterdir()).write_bytes(b"cut short")
    assert total(folder, "fp32") == 64


def test_warm_start_needs_no_checkpoint_and_no_converter(folder):
    weights = folder / "weights.safetensors"
    write_manifest(folder, hashlib.sha256(weights.read_bytes()).hexdigest())
    total(folder, "int8")
    weights.unlink()
    run = load_in_new_process(folder, "print({'onnx', 'huggingface_hub'} & set(sys.modules))")
    assert run.stdout.strip() == "set()"


def test_first_use_without_network(folder):
    write_manifest(folder, "0" * 64)
    (folder / "weights.safetensors").unlink()
    assert "The first use needs the network" in load_in_new_process(folder).stderr


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "sum.onnx").unlink(), "has no sum.onnx"),
        (lambda folder: (folder / "sum.onnx").write_text("text"), "not an ONNX file"),
        (lambda folder: (folder / "sum.onnx").write_text(""), "not an ONNX file"),
        (lambda folder: (folder / "weights.safetensors").unlink(), "has neither"),
        (lambda folder: (folder / "weights.safetensors").write_text("text"), "can't read"),
        (lambda folder: save_weights(folder, 1, (3, 3)), "has no conv.weight"),
        (lambda folder: write_manifest(folder, "0" * 64), "SHA-256"),
        (lambda folder: (folder / "weights.json").write_text("{}"), "must be JSON with"),
        (lambda folder: (folder / "sum.ranges.json").write_text("[]"), "no INT8 ranges"),
        (lambda folder: (folder / "cache").touch(), "MASKTRAIL_CACHE"),
    ],
)
def test_a_broken_folder_names_its_fault(folder, spoil, message):
    spoil(folder)
    with pytest.raises(MasktrailError, match=message):
        total(folder, "int8")


def test_the_longest_unused_entries_make_room(folder, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 250)
    first, second, third = (cache.entry_path(name, ".engine") for name in "abc")
    for age, path in enumerate([first, second, first.with_name("mine.onnx")]):
        cache.store(path, bytes(100))
        os.utime(path, (age, age))
    cache.mark_used(first)
    cache.store(third, bytes(100))
    left = {path.name for path in (folder / "cache").iterdir()}
    assert left == {first.name, third.name, "mine.onnx"}


@pytest.mark.parametrize("precision", ["fp16", "int8-qdq"])
def test_the_cpu_really_rounds_as_a_gpu_would(folder, precision):
    runner = load_graph(open_backend("cpu", precision), folder, "sum")
    third = runner.run({"x": ONES["x"] / 3})["y"].mean()
    step = {"fp16": np.float16(1 / 3), "int8-qdq": 42 / 127}[precision]
    assert third == pytest.approx(64 * float(step), rel=1e-6)


def test_emulated_fp16_overflows_as_the_real_one_would(folder):
    runner = load_graph(open_backend("cpu", "fp16"), folder, "sum")
    assert np.isinf(runner.run({"x": ONES["x"] * 2000})["y"]).all()


def test_an_unknown_back_end():
    with pytest.raises(InputError, match="abacus"):
        open_backend("abacus")
