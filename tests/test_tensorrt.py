"""Our graphs and calls against NVIDIA's real packages, none of which needs a GPU for this.

.ci/gpu installs them. Each check has a process of its own, since they all register the same types.
"""

import ctypes
import inspect
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from threading import Event

import numpy as np
import onnx
import onnxruntime
import pytest

import gpu_double
from masktrail.backends.gpu import engines
from masktrail.backends.gpu.model_file import ModelFile, Variant
from masktrail.backends.onnx_runtime import OnnxRunner
from masktrail.backends.select import open_backend
from masktrail.crops import CROP_SIZES
from masktrail.detectors.detr import DEFAULT_SIZE, network_input
from masktrail.errors import MasktrailError
from masktrail.masks.crop_stm import CropStm
from masktrail.masks.propagator_settings import PropagatorSettings
from masktrail.masks.sam.origins import GRAPHS
from masktrail.masks.sam.propagator import Sam
from masktrail.models.half import halve
from masktrail.models.join import join
from masktrail.models.store import SHIPPED, load_graph

RTX, BINDINGS = "tensorrt_rtx_bindings", "tensorrt_bindings"
# The bindings import over empty libraries, if those have the few functions that they link to.
LINKED = (
    "createInferBuilder_INTERNAL createInferRefitter_INTERNAL createInferRuntime_INTERNAL "
    "createNvOnnxParserRefitter_INTERNAL createNvOnnxParser_INTERNAL getBuilderPluginRegistry "
    "getNvOnnxParserVersion getPluginRegistry initLibNvInferPlugins"
)


def needs(module):
    return pytest.mark.skipif(not find_spec(module), reason=f"needs {module}; see .ci/gpu")


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def build_engines(precision, load):
    """What the back end would build, each with the size of the engine that TensorRT-RTX made."""
    patch, built = pytest.MonkeyPatch(), {}

    def build(_compiler, variant, _stream):
        assert not list(gpu_double.objections(onnx.load_from_string(variant.to_onnx())))
        built[str(variant)] = len(engines.build_engine(import_module(RTX), variant, Event()))

    gpu_double.install(patch)
    patch.setattr(engines.TensorRt, "compile", build)
    load(open_backend("tensorrt", precision))
    return built


def load_the_default_models(backend):
    CropStm(backend, SHIPPED / "stm", 1).prepare(slots=4)
    shapes = {"crops": (2, 128, 128, 3), "priors": (2, 1, 128, 128)}
    load_graph(backend, SHIPPED / "stm", "memorise").prepare(shapes)
    image = network_input(np.zeros((1080, 1920, 3), np.uint8), DEFAULT_SIZE)
    load_graph(backend, SHIPPED / "detr", "detr").prepare({"image": image.shape})


def load_sam(backend):
    Sam(backend, SHIPPED / "sam", PropagatorSettings(), 1).prepare(slots=4)


@needs(RTX)
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_every_graph_builds_an_engine(precision):
    built = in_a_process(build_engines, precision, load_the_default_models)
    assert len(built) == 2 * len(CROP_SIZES) + 2
    assert min(built.values()) > 1 << 20


@needs(RTX)
def test_each_of_sams_graphs_builds_an_engine():
    """Its INT8 is for linear layers, which a GPU runs in FP16 under either precision."""
    built = in_a_process(build_engines, "fp16", load_sam)
    assert sorted(name.split()[0] for name in built) == sorted(GRAPHS)
    assert min(built.values()) > 1 << 20


def build_one(path):
    variant = Variant(ModelFile(path), {"x": (1, 2, 2)}, True)
    engines.build_engine(import_module(RTX), variant, Event())


@needs(RTX)
def test_the_real_parsers_objection_is_passed_on(tmp_path):
    text = '<ir_version: 9, opset_import: ["": 18]> g (float[1,2,2] x) => (float[1] y) {y = Det(x)}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "det.onnx")
    with pytest.raises(MasktrailError, match=r"(?s)can't read .*det\.onnx.*Det"):
        in_a_process(build_one, tmp_path / "det.onnx")


def public(holder):
    return {name: value for name, value in vars(holder).items() if not name.startswith("_")}


def parameters(function):
    names = inspect.signature(function).parameters
    return [name for name in names if name not in ("self", "kwargs")]


def check_against_the_bindings(folder):
    source = "".join(f"void* {name}(void) {{ return 0; }}" for name in LINKED.split())
    for library in ("nvinfer", "nvonnxparser", "nvinfer_plugin"):
        for path in (folder / f"lib{library}.so.{major}" for major in (10, 11)):
            command = [
                "gcc",
                "-shared",
                "-fPIC",
                f"-Wl,-soname,{path.name}",
                "-xc",
                "-",
                "-o",
                path,
            ]
            subprocess.run(command, input=source, text=True, check=True)
            ctypes.CDLL(str(path), os.RTLD_GLOBAL)
    trt, checked = import_module(BINDINGS), []

    def compare(double, real):
        for name, member in public(double).items():
            counterpart = getattr(real, name)
            checked.append(name)
            if inspect.isclass(member):
                compare(member, counterpart)
            elif inspect.isfunction(member):
                overloads = re.findall(rf"{name}\((self: .*)\) ->", counterpart.__doc__)
                required = [re.findall(r", (\w+): [^,=]+(?=,|$)", one) for one in overloads]
                named = [re.findall(r", (\w+): ", one) for one in overloads]
                assert parameters(member) in required + named, name

    compare(gpu_double.TensorRt, trt)
    assert trt.Dims((1, 2)) == (1, 2) and tuple(trt.Dims((1, 2))) == (1, 2)
    log, progress = engines._log(trt), engines._progress_monitor(trt, Event())
    for severity in trt.ILogger.Severity.__members__.values():
        trt.ILogger.log(log, severity, severity.name)
    assert list(log.errors) == ["INTERNAL_ERROR", "ERROR"]
    assert isinstance(progress, trt.IProgressMonitor)

    # These libraries make no runtime, just as the real ones when the driver is too old.
    gpu_double.install(pytest.MonkeyPatch())
    sys.modules["tensorrt"] = trt
    with pytest.raises(MasktrailError, match="can't start"):
        open_backend("tensorrt")
    return checked


@needs(BINDINGS)
def test_the_double_has_tensorrts_names_and_signatures(tmp_path):
    checked = in_a_process(check_against_the_bindings, tmp_path)
    assert {"execute_async_v3", "STRONGLY_TYPED", "progress_monitor"} <= set(checked)


def test_the_double_has_onnx_runtimes_names_and_signatures():
    for name, member in public(gpu_double.OnnxRuntime).items():
        real = getattr(onnxruntime, name)
        for method, function in public(member).items() if member is not real else ():
            assert parameters(function) == parameters(getattr(real, method))


@pytest.mark.parametrize("graph", ["detr", "segment", "propagate"])
def test_values_stay_far_from_the_limit_of_fp16(graph, demo_frames):
    crops = np.stack([demo_frames[0][200:328, 520:648], np.full((128, 128, 3), 255, np.uint8)])
    given = {"crops": crops, "priors": np.ones((2, 1, 128, 128), np.uint8)}
    if graph == "propagate":
        entry = load_graph(open_backend("cpu"), SHIPPED / "stm", "memorise").run(given)["entry"]
        given |= {"priors": given["priors"].repeat(3, axis=1), "memory": entry[:, None]}
    if graph == "detr":
        given = {"image": network_input(demo_frames[0], 192)}
    model = join(SHIPPED / ("detr" if graph == "detr" else "stm"), graph)
    halve(model, emulate=True)
    casts = [node for node in model.graph.node if node.op_type == "Cast"]
    rounded = [node.input[0] for node in casts if node.attribute[0].i == onnx.TensorProto.FLOAT16]
    shown = set(rounded) - {port.name for port in model.graph.output}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in shown)
    found = OnnxRunner(model.SerializeToString()).run(given)
    assert len(rounded) > 100
    assert max(np.abs(found[name]).max() for name in rounded) < np.finfo(np.float16).max / 4
