"""What every back end must do: on the CPU, on the GPU double, and on a real GPU if there is one."""

import gc
import logging
import pickle
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from typer import Exit

import gpu_double
from masktrail import Tracker
from masktrail.backends import select
from masktrail.backends.base import UnavailableError
from masktrail.backends.gpu import cuda_provider, engines
from masktrail.backends.gpu.device import OutOfMemoryError, gpu_failure
from masktrail.backends.gpu.lane import Lane
from masktrail.backends.select import GPU_BACKENDS, open_backend
from masktrail.boxes import box_iou
from masktrail.commands import doctor
from masktrail.detectors.select import open_detector
from masktrail.detectors.settings import DetectorSettings
from masktrail.errors import InputError, MasktrailError
from masktrail.models import cache
from masktrail.patch import Patch
from masktrail_export.commands import export
from scenes import background, ball_row, draw_ball
from test_detectors import NAMES, RED, write_yolo

DOUBLES = [f"{name} double" for name in GPU_BACKENDS]
REAL = [pytest.param(name, marks=pytest.mark.gpu) for name in GPU_BACKENDS]
SETTINGS = {
    "precision": "fp32",
    "masks.detail": 0.9,
    "masks.flow_tolerance": 0,  # so that the network runs on every frame
    "tracks.max_objects": 16,
}


@pytest.fixture(scope="module", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MASKTRAIL_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MASKTRAIL_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def gpu(monkeypatch):
    double = gpu_double.install(monkeypatch)
    yield double
    gc.collect()
    assert double.faults == []
    assert not double.active


@pytest.fixture(params=["cpu", *DOUBLES, *REAL])
def name(request):
    if request.param in DOUBLES:
        request.getfixturevalue("gpu")
    try:
        return open_backend(request.param.split()[0]).name
    except UnavailableError as fault:
        pytest.skip(str(fault))


@pytest.fixture
def backend(name):
    with closing(open_backend(name, "fp32")) as opened:
        yield opened


@pytest.fixture
def model(tmp_path):
    """Odd sizes put alignment to the test. `entry` is the sum of the slots, times `gain`."""
    port, real = helper.make_tensor_value_info, TensorProto.FLOAT
    graph = helper.make_graph(
        [
            helper.make_node("Cast", ["gain"], ["factor"], to=real),
            helper.make_node("ReduceSum", ["memory", "one"], ["total"], keepdims=0),
            helper.make_node("Mul", ["total", "factor"], ["entry"]),
            helper.make_node("ReduceMax", ["entry", "rest"], ["peak"], keepdims=0),
        ],
        "sum",
        [
            port("gain", TensorProto.UINT8, ["n", 1, 1]),
            port("memory", real, ["n", 2, "tokens", 64]),
        ],
        [port("entry", real, ["n", "tokens", 64]), port("peak", real, ["n"])],
        [numpy_helper.from_array(np.array(v), k) for k, v in {"one": [1], "rest": [1, 2]}.items()],
    )
    made = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    helper.set_model_props(made, {"task": "sums"})
    onnx.save(made, tmp_path / "sum.onnx")
    return tmp_path / "sum.onnx"


def inputs(count, tokens=3, seed=0):
    chance = np.random.default_rng(seed)
    return {
        "gain": chance.integers(1, 9, (count, 1, 1), np.uint8),
        "memory": chance.integers(0, 99, (count, 2, tokens, 64)).astype(np.float32),
    }


def is_answer(found, given):
    entry = np.asarray(given["memory"]).sum(axis=1) * given["gain"]
    return np.array_equal(found["peak"], entry.max(axis=(1, 2))) and np.array_equal(
        [np.asarray(item) for item in found["entry"]], entry
    )


def test_a_runner_describes_its_graph(backend, model):
    runner = backend.load(model)
    assert runner.inputs["memory"].shape == (None, 2, None, 64)
    assert (runner.inputs["gain"].dtype, runner.outputs["peak"].dtype) == ("uint8", "float32")
    assert runner.metadata == {"task": "sums"}


def test_the_caller_owns_the_outputs_and_keeps_the_inputs(backend, model):
    runner = backend.load(model)
    given = [inputs(count, seed=count) for count in (3, 1, 5)]
    given[0]["memory"] = np.asfortranarray(given[0]["memory"])
    found = [runner.run(batch) for batch in given]
    assert all(map(is_answer, found, given))
    assert np.array_equal(given[2]["memory"], inputs(5, seed=5)["memory"])


def test_batches_of_mixed_shapes_run_together(backend, model):
    runner = backend.load(model)
    given = [inputs(3, 3), inputs(2, 7), inputs(1, 3, seed=1), inputs(9, 2048)]
    assert all(map(is_answer, runner.run_all(given), given))
    assert runner.run_all([]) == []


def test_kept_outputs_outlast_later_runs(backend, model):
    runner, given = backend.load(model, reads_banks=True), [inputs(3, seed=s) for s in range(4)]
    found = [runner.run_all([batch], "entry")[0] for batch in given]
    assert all(map(is_answer, found, given))


def test_a_bank_keeps_in_step_with_plain_arrays(backend, model):
    runner, bank = backend.load(model, reads_banks=True), backend.allocate(4, 2, (36, 64))
    chance, expected = np.random.default_rng(0), {}
    for row in range(4):
        expected[row] = inputs(1, 16, seed=row)["memory"][0]
        for slot in range(2):
            bank.write(row, [slot], expected[row][slot])
    for row in chance.integers(0, 4, 24).tolist():
        side = int(np.sqrt(expected[row].shape[1]))
        picks = np.sort(chance.integers(0, side, chance.choice([2, 4, 6])))
        bank.resample(row, side, picks)
        square = expected[row].reshape(2, side, side, 64)[:, picks][:, :, picks]
        expected[row] = square.reshape(2, -1, 64)

        memory = bank.read(np.array([row, row]), len(picks) ** 2)
        (found,) = runner.run_all(
            [{"gain": np.ones((2, 1, 1), np.uint8), "memory": memory}], "entry"
        )
        slot = chance.integers(2)
        bank.write(row, [slot], found["entry"][1])
        expected[row][slot] = expected[row].sum(axis=0)
    for row, entries in expected.items():
        assert np.array_equal(bank.fetch(row, entries.shape[1]), entries)


def test_many_writes_in_a_row_all_arrive(backend):
    bank = backend.allocate(40, 2, (1024, 64))
    entry = np.empty((1024, 64), np.float32)
    for row in range(40):
        entry[:] = row
        bank.write(row, [0, 1], entry)
    assert all((bank.fetch(row, 1024) == row).all() for row in range(40))
    with pytest.raises(IndexError):
        bank.write(40, [0], entry)


def test_threads_share_a_runner_each_with_its_bank(backend, model):
    runner = backend.load(model, reads_banks=True)

    def camera(seed):
        bank, answers = backend.allocate(1, 2, (3, 64)), []
        for turn in range(10):
            given = inputs(1, seed=seed * 10 + turn)
            for slot in range(2):
                bank.write(0, [slot], given["memory"][0, slot])
            batch = given | {"memory": bank.read(np.array([0]), 3)}
            answers.append(is_answer(runner.run_all([batch], "entry")[0], given))
        return answers

    with ThreadPoolExecutor(4) as pool:
        assert np.all(list(pool.map(camera, range(4))))


@pytest.mark.parametrize("content", [b"", b"text"])
def test_a_file_that_is_no_model_is_named(backend, tmp_path, content):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(InputError, match=r"can't load .*bad\.onnx"):
        backend.load(tmp_path / "bad.onnx")


@pytest.mark.parametrize("shape", [(1, 3, "height", "width"), (1, 3, 160, 640)])
def test_yolo_files_run(name, tmp_path, shape):
    settings = DetectorSettings(name=str(write_yolo(tmp_path, shape, names=NAMES)))
    yolo = open_detector(settings, open_backend(name), None)
    assert yolo.detect(RED).boxes.tolist() == [[160, 140, 240, 180], [1220, 140, 1280, 180]]


@pytest.mark.parametrize("name", [DOUBLES[0], *REAL], indirect=True)
def test_detr_in_fp16_finds_what_the_cpu_does(name, demo_frames):
    exact, found = (
        open_detector(DetectorSettings(size=256), backend, None).detect(demo_frames[0])
        for backend in (open_backend("cpu", "fp32"), open_backend(name))
    )
    sure = exact[exact.scores > 0.3]
    assert len(sure) >= 3
    assert box_iou(sure.boxes, found.boxes).max(axis=1).min() > 0.9


def balls(index):
    """A frame and its detections. The last ball grows, and so changes the size of its crop."""
    places = [(50 + 2 * index, 50, 20), (130, 50 + index, 20), (60, 170, 36)]
    places.append((250, 130, 30 + 3 * index))
    image = background()
    for colour, (x, y, radius) in enumerate(places):
        draw_ball(image, x, y, (30 + 70 * colour, 40, 230 - 60 * colour), radius)
    return image, [ball_row(x, y, radius=radius) for x, y, radius in places]


def follow_balls(tracker, frames=range(12)):
    for index in frames:
        image, rows = balls(index)
        yield tracker.step(image, index / 10, rows if index % 4 == 0 else None)


@pytest.fixture(scope="module")
def masks_on_the_cpu():
    with Tracker(detector="none", backend="cpu", settings=SETTINGS) as tracker:
        return [result.masks for result in follow_balls(tracker)]


@pytest.mark.parametrize("name", [*DOUBLES, *REAL], indirect=True)
def test_tracking_gives_the_cpus_masks_across_a_saved_state(name, masks_on_the_cpu, tmp_path):
    with Tracker(detector="none", backend=name, settings=SETTINGS) as tracker:
        results = list(follow_balls(tracker, range(6)))
        tracker.save(tmp_path / "state")
        tracker.load(tmp_path / "state")
        results += follow_balls(tracker, range(6, 12))
    assert len(results[-1]) == 4
    for result, masks in zip(results, masks_on_the_cpu, strict=True):
        assert (result.masks != masks).sum() <= 0.01 * masks.sum()


@pytest.mark.parametrize("name", GPU_BACKENDS)
def test_a_frame_between_keyframes_costs_one_wait_and_one_copy_each_way(gpu, name):
    costs = []
    with Tracker(detector="none", backend=name, settings=SETTINGS) as tracker:
        for result in follow_balls(tracker):
            if result.frame > 2 and not result.keyframe:
                costs.append(gpu.counts.copy())
            gpu.counts.clear()
        assert len(gpu.streams) == 2
    for cost in costs:
        assert [cost[what] for what in ("waits", "uploads", "downloads")] == [1, 1, 1]
        assert cost["runs"] >= 2  # crops of several sizes
        assert cost["allocations"] == 0
    assert max(cost["copies within"] for cost in costs) > 100  # a change of size was among them


def test_a_crowd_of_more_than_one_batch_costs_no_more(gpu):
    image, places = background(), [(x, y) for x in range(20, 360, 40) for y in range(30, 240, 60)]
    for x, y in places:
        draw_ball(image, x, y, radius=12)
    settings = SETTINGS | {"tracks.max_objects": 64, "keyframes.max_detections": 64}
    with Tracker(detector="none", backend="tensorrt", settings=settings) as tracker:
        tracker.step(image, detections=[ball_row(x, y, radius=12) for x, y in places])
        gpu.counts.clear()
        assert len(tracker.step(image)) == 36
        assert [gpu.counts[what] for what in ("waits", "uploads", "downloads", "runs")] == [
            1,
            1,
            1,
            2,
        ]


def test_without_its_wait_a_run_is_wrong(gpu, model, monkeypatch):
    runner = open_backend("tensorrt").load(model)
    monkeypatch.setattr(Lane, "_wait", lambda lane: None)
    assert np.isnan(runner.run(inputs(2))["peak"]).all()


@pytest.mark.parametrize("name", GPU_BACKENDS)
@pytest.mark.parametrize("way", ["close", "drop"])
def test_all_is_freed_from_any_thread(gpu, model, name, way):
    backend = open_backend(name)
    runner, bank = backend.load(model, reads_banks=True), backend.allocate(1, 2, (3, 64))
    (found,) = runner.run_all([inputs(2)], "entry")
    bank.write(0, [0], found["entry"][0])  # still queued
    held = [backend, runner, bank, found]
    del backend, runner, bank, found
    assert gpu.memory
    with ThreadPoolExecutor(1) as pool:
        pool.submit(held[0].close if way == "close" else held.clear).result()
    assert (gpu.memory, list(gpu.alive)) == ({}, [])
    if way == "close":
        with pytest.raises(MasktrailError, match="closed"):
            held[1].run(inputs(2))


def test_a_dropped_tracker_frees_the_gpu_at_once(gpu):
    tracker = Tracker(detector="none", backend="tensorrt", settings=SETTINGS)
    results = list(follow_balls(tracker, range(2)))
    del tracker
    assert (len(results), gpu.memory, list(gpu.alive)) == (2, {}, [])


def test_only_a_crowd_makes_the_bank_take_more_of_the_gpu(gpu):
    bank, row_size = open_backend("tensorrt").allocate(320, 2, (4, 64)), 2 * 4 * 64 * 4
    assert sum(map(len, gpu.memory.values())) == 128 * row_size
    rows = [0, 127, 319, 128]
    for row in rows:
        bank.write(row, [0, 1], np.full((4, 64), row, np.float32))
    assert sum(map(len, gpu.memory.values())) == 320 * row_size
    assert (rows == np.asarray(bank.read(np.array(rows), 4)).T).all()
    bank.close()
    assert gpu.memory == {}


def test_the_detector_has_its_own_stream(gpu, model):
    backend = open_backend("tensorrt")
    runners = [backend.load(model, reads_banks=True), backend.load(model, reads_banks=True)]
    assert len(gpu.streams) == 1
    runners.append(backend.load(model))
    assert len(gpu.streams) == 2


@pytest.mark.usefixtures("own_cache")
@pytest.mark.parametrize("name", GPU_BACKENDS)
def test_out_of_memory_is_said_so(gpu, model, name):
    backend = open_backend(name)
    backend.load(model).prepare({"gain": (2, 1, 1), "memory": (2, 2, 3, 64)})
    gpu.capacity = 1000
    gpu.counts.clear()
    with pytest.raises(OutOfMemoryError, match="max_objects"):
        backend.load(model).run(inputs(2))
    assert gpu.counts["builds"] == 0  # the engine in the cache is not to blame
    with pytest.raises(OutOfMemoryError):
        backend.load(model).run(inputs(2, tokens=5))
    with pytest.raises(OutOfMemoryError):
        backend.allocate(4, 4, (64, 64))


@pytest.mark.parametrize(
    "message",
    [
        "CUDNN failure 4004: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
        "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED",
        "Cannot reformat, possibly due to insufficient memory.",
    ],
)
def test_each_librarys_words_for_out_of_memory_are_known(message):
    assert isinstance(gpu_failure("it can't run", message), OutOfMemoryError)


def builds(gpu, model, precision="fp16", count=2):
    gpu.counts.clear()
    given = inputs(count)
    assert is_answer(open_backend("tensorrt", precision).load(model).run(given), given)
    return gpu.counts["builds"]


@pytest.mark.usefixtures("own_cache")
def test_an_engine_is_built_once_for_all_that_it_depends_on(gpu, model, monkeypatch):
    assert [builds(gpu, model), builds(gpu, model)] == [1, 0]
    assert builds(gpu, model, precision="fp32") == builds(gpu, model, count=4) == 1
    with monkeypatch.context() as patch:
        patch.setattr(gpu_double.TensorRt, "__version__", "11.0.0")
        assert builds(gpu, model) == 1
    for trait, value in (("name", "Another"), ("multiprocessors", 4)):
        with monkeypatch.context() as patch:
            patch.setattr(gpu, trait, value)
            assert builds(gpu, model) == 1
    assert builds(gpu, model) == 0
    changed = onnx.load(model)
    changed.doc_string = "other weights"
    onnx.save(changed, model)
    assert builds(gpu, model) == 1


def test_a_truncated_or_stale_engine_is_built_again(gpu, model, own_cache):
    builds(gpu, model)
    (path,) = own_cache.glob("*.engine")
    path.write_bytes(path.read_bytes()[:-1])
    assert [builds(gpu, model), builds(gpu, model)] == [1, 0]
    path.unlink()
    cache.load_or_make(path, bytes, lambda: pickle.dumps(("8.6", "Old", b"", {})))
    assert [builds(gpu, model), builds(gpu, model)] == [1, 0]


def test_two_processes_make_an_entry_once(own_cache):
    code = (
        "import time; from masktrail.models import cache\n"
        "def make(): print('made'); time.sleep(0.5); return b'engine'\n"
        "print(cache.load_or_make(cache.entry_path('a', '.engine'), bytes.decode, make))"
    )
    command = [sys.executable, "-c", code]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    printed = "".join(process.communicate(timeout=120)[0] for process in processes)
    assert sorted(printed.split()) == ["engine", "engine", "made"]


@pytest.mark.usefixtures("own_cache")
def test_building_shows_progress(gpu, model, monkeypatch, caplog):
    monkeypatch.setattr(engines, "_PROGRESS_PERIOD", 0)
    with caplog.at_level(logging.INFO, "masktrail"):
        builds(gpu, model)
    assert "Building the TensorRT engine for sum at 2x1x1" in caplog.text
    assert "Timing tactics, 1 of 1" in caplog.text


def test_ctrl_c_ends_a_build(gpu, model, own_cache, monkeypatch):
    cancelled = threading.Event()

    def build(_builder, _network, config):
        """It goes on until it is told to stop, and drops exceptions as the real one does."""
        deadline = time.monotonic() + 30
        with suppress(KeyboardInterrupt):
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            while config.progress_monitor.step_complete("Timing tactics", 0):
                assert time.monotonic() < deadline
                time.sleep(0.01)
            cancelled.set()

    monkeypatch.setattr(gpu_double.TensorRt.Builder, "build_serialized_network", build)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell may ignore it
    try:
        with pytest.raises(KeyboardInterrupt):
            builds(gpu, model)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert cancelled.wait(30)
    assert not list(own_cache.glob("*.engine"))


@pytest.mark.usefixtures("own_cache")
def test_a_builder_that_does_not_start_gives_its_reason(gpu, model, monkeypatch):
    def no_builder(logger):
        logger.log(gpu_double.TensorRt.ILogger.Severity.ERROR, "Unable to load library")
        raise TypeError("pybind11::init(): factory function returned nullptr")

    monkeypatch.setattr(gpu_double.TensorRt, "Builder", no_builder)
    with pytest.raises(MasktrailError, match="can't start its builder: Unable to load library"):
        builds(gpu, model)


def test_an_output_whose_size_depends_on_the_data_is_refused(gpu, model, monkeypatch):
    monkeypatch.setattr(gpu_double.TensorRt.IExecutionContext, "get_tensor_shape", lambda *_: [-1])
    with pytest.raises(InputError, match="the size of entry depends on the image"):
        builds(gpu, model)


def test_an_operator_that_tensorrt_refuses_is_named(gpu, model):
    changed = onnx.load(model)
    changed.graph.node[2].op_type = "Min"
    onnx.save(changed, model)
    with pytest.raises(MasktrailError, match=r"can't read .*sum\.onnx: Min is not allowed"):
        builds(gpu, model)


def no_gpu():
    raise gpu_double.Driver.Error("cuInit failed: no CUDA-capable device is detected")


def no_cudnn(*_):
    raise RuntimeError("cuDNN is unavailable or disabled for CUDA Execution Provider")


@pytest.mark.parametrize(
    ("name", "place", "key", "value", "message"),
    [
        ("tensorrt", sys.modules, "tensorrt", None, r'pip install "\.\[gpu\]"'),
        ("tensorrt", gpu_double.TensorRt, "__version__", "8.6.2", "older than 10.3"),
        ("tensorrt", gpu_double.Driver, "init", no_gpu, "finds no GPU"),
        ("cuda", sys.modules, "pycuda.driver", None, "CUDA toolkit"),
        ("cuda", gpu_double.OnnxRuntime, "get_available_providers", list, "onnxruntime-gpu"),
        ("cuda", gpu_double.OnnxRuntime.InferenceSession, "get_providers", lambda _: [], "cuDNN"),
        ("cuda", gpu_double.OnnxRuntime.InferenceSession, "run", no_cudnn, "cuDNN.*pip install"),
        ("cuda", gpu_double.OnnxRuntime, "__version__", "1.20.0", "older than 1.23"),
        ("cuda", cuda_provider, "installed_builds", lambda: ["a", "b"], "a and b have overwritten"),
    ],
)
def test_what_is_missing_is_named(gpu, monkeypatch, name, place, key, value, message):
    (monkeypatch.setitem if place is sys.modules else monkeypatch.setattr)(place, key, value)
    with pytest.raises(InputError, match=f"the {name} back end can't be used: .*{message}"):
        open_backend(name)


def test_auto_says_what_it_chose_and_why(gpu, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "masktrail")
    assert (open_backend().name, open_backend().precision) == ("tensorrt", "fp16")
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    assert open_backend().name == "cuda"
    assert "Using the cuda back end, as the tensorrt back end can't be used" in caplog.text
    monkeypatch.setattr(gpu_double.Driver, "init", no_gpu)
    assert (open_backend().name, open_backend().precision) == ("cpu", "int8")
    assert "using the CPU, as" in caplog.text


def test_auto_is_quiet_on_a_machine_without_a_gpu(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pycuda", None)
    monkeypatch.setattr(select, "_DRIVER_FILES", [])
    assert (open_backend().name, caplog.text) == ("cpu", "")


def test_after_export_tracking_builds_nothing(gpu, tmp_path):
    yolo, settings = str(write_yolo(tmp_path, names=NAMES)), ["precision=fp32"]
    export(engines=True, frame_sizes=["1280x320"], settings=settings, detector=yolo)
    gpu.counts.clear()
    with Tracker(detector=yolo, backend="tensorrt", settings=SETTINGS) as tracker:
        assert tracker.step(RED).keyframe
    assert gpu.counts["runs"] > 0
    assert gpu.counts["builds"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give DATA and OUT"),
        ({"frame_sizes": ["640x480"]}, "with --engines only"),
        ({"engines": True, "detr": True}, "takes no DATA"),
        ({"engines": True, "frame_sizes": ["1080p"]}, "WIDTHxHEIGHT"),
        ({"engines": True, "settings": ["backend=cuda"]}, "for the tensorrt back end"),
    ],
)
def test_wrong_calls_of_export(options, message):
    with pytest.raises(InputError, match=message):
        export(**options)


def test_doctor_passes_a_sound_back_end_and_fails_a_wrong_one(gpu, monkeypatch, capsys):
    monkeypatch.setattr(doctor, "_FRAMES", 2)
    monkeypatch.setattr(gpu_double.OnnxRuntime, "get_available_providers", list)
    settings = ["precision=fp32", "detector.size=256"]
    doctor.doctor(settings=settings)
    report = capsys.readouterr().out
    assert (
        "Double, compute capability 8.7, 8 multiprocessors, 4096 MB, driver for CUDA 12.6" in report
    )
    assert "tensorrt      usable, and what auto takes" in report
    assert "cuda          this build of ONNX Runtime is without CUDA" in report
    assert "tensorrt      fp32, 100% of masks match, median IoU 1.000: ok" in report

    monkeypatch.setattr(gpu_double.TensorRt.IExecutionContext, "execute_async_v3", lambda *_: False)
    for backend in ("tensorrt", "cuda"):
        with pytest.raises(Exit) as ending:
            doctor.doctor(settings=settings, backend=backend)
        assert ending.value.exit_code == 1
    assert "FAILED: TensorRT can't run detr" in capsys.readouterr().out


@pytest.mark.parametrize(("found", "verdict"), [(5, "91% .*: ok"), (3, "67% .*: FAILED")])
def test_doctor_fails_a_back_end_that_misses_many_objects(monkeypatch, capsys, found, verdict):
    masks = [Patch.around(np.diag(np.arange(6) == place)) for place in range(6)]
    clips = iter([[masks], [masks[:found]]])
    monkeypatch.setattr(doctor, "_masks", lambda _config: next(clips))
    with suppress(Exit):
        doctor.doctor(backend="cpu")
    assert re.search(verdict, capsys.readouterr().out)


@pytest.mark.parametrize("name", REAL, indirect=True)
def test_doctor_passes_on_a_real_gpu_in_fp16(name, capsys):
    doctor.doctor(backend=name)
    assert re.search("fp16, .*: ok", capsys.readouterr().out)
