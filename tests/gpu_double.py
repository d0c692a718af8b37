"""A double for a GPU: it stands in for PyCUDA, TensorRT and ONNX Runtime's CUDA provider.

Graphs run on the CPU. As on a real device, queued work is done only when somebody waits for it.
Memory that nobody has written holds NaNs, and a breach of a library's rules fails the test.
It has only the names that the back ends use, and tests hold those against the real libraries.
"""

import enum
import pickle
import sys
import threading
import weakref
from collections import Counter, deque
from functools import cached_property
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime

from masktrail.backends.gpu import cuda_provider
from masktrail.backends.onnx_runtime import session_options

POISON = 0xFF
CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
# Those of our graphs that TensorRT 10.3's parser takes. TensorRT-RTX takes more.
OPERATORS = {
    "Add", "AveragePool", "Cast", "Clip", "Concat", "Conv", "DepthToSpace", "DequantizeLinear",
    "Div", "Expand", "Gather", "Gemm", "LayerNormalization", "MatMul", "MaxPool", "Mul", "Pow",
    "QuantizeLinear", "ReduceL2", "ReduceMax", "ReduceMean", "ReduceSum", "Relu", "Reshape",
    "Resize", "Shape", "Sigmoid", "Slice", "Softmax", "Split", "Sub", "Transpose",
    "Exp", "GridSample", "TopK", "Unsqueeze",
    "Cos", "Erf", "GatherND", "Max", "Pad", "Sin", "Squeeze",
}  # fmt: skip

gpu = None  # the GpuDouble in use


def install(monkeypatch):
    double = GpuDouble()
    monkeypatch.setattr(sys.modules[__name__], "gpu", double)
    package = SimpleNamespace(driver=Driver, VERSION_TEXT="double", __file__=__file__)
    package.__spec__ = __spec__
    monkeypatch.setitem(sys.modules, "pycuda", package)
    monkeypatch.setitem(sys.modules, "pycuda.driver", Driver)
    monkeypatch.setitem(sys.modules, "tensorrt", TensorRt)
    monkeypatch.setattr(cuda_provider, "onnxruntime", OnnxRuntime)
    return double


def objections(model):
    """Why TensorRT 10.3 would refuse a graph."""
    onnx.checker.check_model(model, full_check=True)
    uint8 = onnx.TensorProto.UINT8
    pixels = {port.name for port in model.graph.input if port.type.tensor_type.elem_type == uint8}
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type not in OPERATORS or node.domain:
            yield f"{node.op_type} is not allowed"
        if node.op_type != "Cast" and pixels.intersection(node.input):
            yield f"{node.op_type} reads uint8"
        if node.op_type == "Cast" and node.attribute[0].i == uint8:
            yield "a cast makes uint8"
        if node.op_type == "QuantizeLinear":
            zero = onnx.numpy_helper.to_array(constants[node.input[2]])
            if zero.dtype != np.int8 or zero.any():
                yield "a quantisation is not symmetric"


class GpuDouble:
    def __init__(self):
        self.name, self.multiprocessors, self.capacity = "Double", 8, 1 << 32
        self.counts = Counter()
        self.faults = []  # found in destructors, which can't raise
        self.memory = {}  # by address
        self.streams = weakref.WeakValueDictionary()  # by handle
        self.alive = weakref.WeakSet()
        self.lock = threading.RLock()
        self.thread = threading.local()
        self._next_address = 1 << 40

    @property
    def active(self):
        return getattr(self.thread, "depth", 0) > 0

    def count(self, what):
        assert self.active, f"{what} without a context on this thread"
        with self.lock:
            self.counts[what] += 1

    def allocate(self, size):
        with self.lock:
            if size + sum(map(len, self.memory.copy().values())) > self.capacity:
                raise Driver.MemoryError("cuMemAlloc failed: out of memory")
            address = self._next_address + 256
            self._next_address += (size // 1024 + 2) * 1024
            self.memory[address] = np.full(size, POISON, np.uint8)
            return address

    def at(self, address, size):
        assert type(address) is int and type(size) is int, "the bindings take plain ints only"
        for base, block in self.memory.copy().items():
            if base <= address and address + size <= base + len(block):
                return block[address - base :][:size]
        raise AssertionError(f"{size} bytes at {address:#x} are not allocated")

    def tensor(self, address, shape, dtype):
        assert address % 256 == 0, "a tensor must be aligned to 256 bytes"
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        return self.at(address, size).view(dtype).reshape(shape)


class _Resource:
    """It must be made and destroyed in the context."""

    def __init__(self):
        gpu.count("allocations")
        self._gpu = gpu
        gpu.alive.add(self)

    def __del__(self):
        if hasattr(self, "_gpu") and not self._gpu.active:
            self._gpu.faults.append(f"{type(self).__name__} was destroyed outside the context")


class _DeviceAllocation(_Resource):
    def __init__(self, size):
        self._address = gpu.allocate(size)
        super().__init__()

    def __int__(self):
        return self._address

    def __del__(self):
        super().__del__()
        if hasattr(self, "_gpu"):
            del self._gpu.memory[self._address]


class _PinnedAllocation(_Resource):
    def __init__(self, size, dtype):
        super().__init__()
        self._bytes = np.full(size, POISON, dtype)
        self.__array_interface__ = self._bytes.__array_interface__


def _pinned(array):
    """The array's bytes, without a reference that would keep it allocated."""
    assert array.flags.c_contiguous
    owner = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, _PinnedAllocation), "an asynchronous copy needs pinned memory"
    start = array.ctypes.data - owner._bytes.ctypes.data
    return owner._bytes[start : start + array.nbytes]


class _Context:
    def push(self):
        gpu.thread.depth = getattr(gpu.thread, "depth", 0) + 1

    def pop(self):
        assert gpu.active
        gpu.thread.depth -= 1

    def synchronize(self):
        gpu.count("waits")
        for stream in list(gpu.streams.values()):
            stream._drain()


class Driver:
    """pycuda.driver"""

    class Error(Exception):
        pass

    class MemoryError(Error):
        pass

    class device_attribute(enum.IntEnum):
        MULTIPROCESSOR_COUNT = 16

    class Device:
        def __init__(self, number):
            pass

        def name(self):
            return gpu.name

        def compute_capability(self):
            return 8, 7

        def get_attribute(self, attr):
            assert attr is Driver.device_attribute.MULTIPROCESSOR_COUNT
            return gpu.multiprocessors

        def total_memory(self):
            return gpu.capacity

        def retain_primary_context(self):
            return _Context()

    class Stream(_Resource):
        def __init__(self, flags=0):
            super().__init__()
            self.handle, self._queue, self._draining = id(self), deque(), threading.RLock()
            gpu.streams[self.handle] = self

        def synchronize(self):
            gpu.count("waits")
            self._drain()

        def _drain(self):
            with self._draining:
                while self._queue:
                    self._queue.popleft()()

    class Memcpy2D:
        __slots__ = ("_dst", "_src", "dst_pitch", "height", "src_pitch", "width_in_bytes")

        def set_src_device(self, address):
            self._src = address

        def set_dst_device(self, address):
            self._dst = address

        def __call__(self, stream):
            assert min(self.src_pitch, self.dst_pitch) >= self.width_in_bytes
            assert self.src_pitch % 512 == self.dst_pitch % 512 == 0, "unlike cuMemAllocPitch's"
            for line in range(self.height):
                target, source = (
                    self._dst + line * self.dst_pitch,
                    self._src + line * self.src_pitch,
                )
                Driver.memcpy_dtod_async(target, source, self.width_in_bytes, stream)

    def init():
        pass

    def get_driver_version():
        return 12060

    def mem_alloc(size):
        return _DeviceAllocation(size)

    def pagelocked_empty(shape, dtype):
        return np.asarray(_PinnedAllocation(shape, dtype))

    def memcpy_htod_async(dest, src, stream):
        gpu.count("uploads")
        source = _pinned(src)
        stream._queue.append(lambda: np.copyto(gpu.at(dest, len(source)), source))

    def memcpy_dtoh_async(dest, src, stream):
        gpu.count("downloads")
        target = _pinned(dest)
        target[:] = POISON
        stream._queue.append(lambda: np.copyto(target, gpu.at(src, len(target))))

    def memcpy_dtod_async(dest, src, size, stream):
        gpu.count("copies within")
        assert abs(dest - src) >= size, "a copy must not overlap itself"
        stream._queue.append(lambda: np.copyto(gpu.at(dest, size), gpu.at(src, size)))


class _Graph:
    def __init__(self, content):
        self._content, graph = content, onnx.load_from_string(content).graph
        self.inputs, self.outputs = self._ports(graph.input), self._ports(graph.output)

    @cached_property
    def _session(self):
        return onnxruntime.InferenceSession(self._content, session_options(), [CPU])

    @staticmethod
    def _ports(ports):
        return {
            port.name: SimpleNamespace(
                name=port.name,
                shape=[size.dim_param or size.dim_value for size in tensor.shape.dim],
                dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).type,
            )
            for port in ports
            for tensor in [port.type.tensor_type]
        }

    def enqueue(self, stream_handle, bound):
        """`bound` has each tensor's element type, shape and address. Real IO binding runs it."""
        gpu.count("runs")
        assert bound.keys() == self.inputs.keys() | self.outputs.keys()

        def run():
            binding = self._session.io_binding()
            tensors = {
                name: gpu.tensor(at, shape, kind) for name, (kind, shape, at) in bound.items()
            }
            for name, (kind, shape, _) in bound.items():
                others = [tensors[other] for other in bound if other != name]
                assert not any(np.may_share_memory(tensors[name], other) for other in others)
                bind = binding.bind_input if name in self.inputs else binding.bind_output
                bind(name, "cpu", 0, kind, shape, tensors[name].ctypes.data)
            self._session.run_with_iobinding(binding)

        gpu.streams[stream_handle]._queue.append(run)


class TensorRt:
    """tensorrt"""

    __version__, __file__ = "10.3.0", __file__

    class NetworkDefinitionCreationFlag(enum.IntEnum):
        STRONGLY_TYPED = 3  # at no real version's place

    class MemoryPoolType(enum.IntEnum):
        WORKSPACE = 0

    class ILogger:
        class Severity(enum.IntEnum):
            ERROR, WARNING = 1, 2

        def log(self, severity, msg):
            raise NotImplementedError

    class IProgressMonitor:
        def phase_start(self, phase_name, parent_phase, num_steps):
            raise NotImplementedError

        def step_complete(self, phase_name, step):
            raise NotImplementedError

        def phase_finish(self, phase_name):
            raise NotImplementedError

    class IOptimizationProfile:
        def __init__(self):
            self._shapes = {}

        def set_shape(self, input, min, opt, max):
            assert all(low <= usual <= high for low, usual, high in zip(min, opt, max, strict=True))
            self._shapes[input] = min, max

    class IBuilderConfig:
        __slots__ = ("_shapes", "progress_monitor")

        def __init__(self):
            self._shapes = {}

        def set_memory_pool_limit(self, pool, pool_size):
            pass

        def add_optimization_profile(self, profile):
            self._shapes = profile._shapes

    class Builder:
        def __init__(self, logger):
            self._logger = logger

        def create_network(self, flags):
            assert flags == 1 << TensorRt.NetworkDefinitionCreationFlag.STRONGLY_TYPED
            return SimpleNamespace()

        def create_builder_config(self):
            return TensorRt.IBuilderConfig()

        def create_optimization_profile(self):
            return TensorRt.IOptimizationProfile()

        def build_serialized_network(self, network, config):
            gpu.count("builds")
            assert network.parser(), "the parser holds the weights"
            config.progress_monitor.phase_start("Timing tactics", None, 1)
            goes_on = config.progress_monitor.step_complete("Timing tactics", 0)
            config.progress_monitor.phase_finish("Timing tactics")
            if not goes_on:
                return None
            for name, port in _Graph(network.model).inputs.items():
                assert ("batch" in port.shape) == (name in config._shapes)
            if gpu.capacity < 1 << 20:
                return _complain(self._logger, "Error Code 2: OutOfMemory (no further information)")
            return pickle.dumps((TensorRt.__version__, gpu.name, network.model, config._shapes))

    class OnnxParser:
        def __init__(self, network, logger):
            self._network, network.parser = network, weakref.ref(self)

        def parse(self, model):
            self._network.model = model
            self._errors = list(objections(onnx.load_from_string(model)))
            return not self._errors

        @property
        def num_errors(self):
            return len(self._errors)

        def get_error(self, index):
            return self._errors[index]

    class Runtime:
        def __init__(self, logger):
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            version, name, model, shapes = pickle.loads(serialized_engine)
            if (version, name) != (TensorRt.__version__, gpu.name):
                return _complain(self._logger, "The engine plan file is not compatible")
            if gpu.capacity < 1 << 20:
                return _complain(self._logger, "Cuda Runtime (out of memory)")
            return TensorRt.ICudaEngine(_Graph(model), shapes, self._logger)

    class ICudaEngine(_Resource):
        def __init__(self, *parts):
            super().__init__()
            self._parts = parts

        def create_execution_context(self):
            return TensorRt.IExecutionContext(*self._parts)

    class IExecutionContext(_Resource):
        def __init__(self, graph, profile, logger):
            super().__init__()
            self._graph, self._profile, self._logger = graph, profile, logger
            self._ports, self._addresses, self._stream = graph.inputs | graph.outputs, {}, None

        def set_input_shape(self, name, shape):
            assert isinstance(shape, tuple) and all(type(size) is int for size in shape)
            least, most = self._profile.get(name) or [self._ports[name].shape] * 2
            if not all(a <= b <= c for a, b, c in zip(least, shape, most, strict=True)):
                return bool(_complain(self._logger, f"{shape} is outside the profile"))
            self._batch = shape[0]
            return True

        def get_tensor_shape(self, name):
            return [self._batch if size == "batch" else size for size in self._ports[name].shape]

        def set_tensor_address(self, name, memory):
            self._addresses[name] = memory
            return True

        def execute_async_v3(self, stream_handle):
            assert self._stream in (None, stream_handle), "a context runs in one stream at a time"
            self._stream = stream_handle
            bound = {
                name: (port.dtype, self.get_tensor_shape(name), self._addresses[name])
                for name, port in self._ports.items()
            }
            self._graph.enqueue(stream_handle, bound)
            return True


def _complain(logger, message):
    logger.log(TensorRt.ILogger.Severity.ERROR, message)


class OnnxRuntime:
    """onnxruntime, as a build with CUDA."""

    __version__, RunOptions = "1.23.0", onnxruntime.RunOptions

    def get_available_providers():
        return [CUDA, CPU]

    def preload_dlls():
        pass

    class IOBinding:
        def __init__(self):
            self._bound = {}

        def bind_input(self, name, device_type, device_id, element_type, shape, buffer_ptr):
            assert (device_type, device_id) == ("cuda", 0)
            self._bound[name] = element_type, shape, buffer_ptr

        bind_output = bind_input

    class InferenceSession(_Resource):
        def __init__(self, path_or_bytes, sess_options, providers, **kwargs):
            ((provider, options),) = providers
            assert provider == CUDA and kwargs == {"enable_fallback": 0}
            if gpu.capacity < 1 << 20:
                raise RuntimeError("Failed to allocate memory for requested buffer of size 4096")
            super().__init__()
            self._graph = _Graph(path_or_bytes)
            self._stream = int(options.get("user_compute_stream", 0))

        def __del__(self):
            super().__del__()
            if getattr(self, "_stream", 0) and self._stream not in self._gpu.streams:
                self._gpu.faults.append("a session outlived its stream")

        def get_providers(self):
            return [CUDA, CPU]

        def get_outputs(self):
            return list(self._graph.outputs.values())

        def run(self, output_names, input_feed, run_options=None):
            assert gpu.active
            return self._graph._session.run(output_names, input_feed)

        def io_binding(self):
            return OnnxRuntime.IOBinding()

        def run_with_iobinding(self, iobinding, run_options):
            self._graph.enqueue(self._stream, iobinding._bound)
            if run_options.get_run_config_entry("disable_synchronize_execution_providers") != "1":
                gpu.streams[self._stream].synchronize()
