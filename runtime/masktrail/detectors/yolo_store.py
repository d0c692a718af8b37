"""A YOLO file's fastest form on the CPU. Conversions and trials are made once, and cached."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from masktrail.arrays import Bools, Image
from masktrail.backends.base import Backend, Form
from masktrail.backends.select import GPU_BACKENDS
from masktrail.detectors.letterbox import Letterbox
from masktrail.detectors.settings import DetectorSettings
from masktrail.detectors.yolo_file import YoloFile
from masktrail.detectors.yolo_sparse import SparseYolo, trunk_input
from masktrail.detectors.yolo_trial import Agreement, compare, is_same_network
from masktrail.errors import InputError
from masktrail.models import cache
from masktrail.models.folder import sha256_of
from masktrail.models.store import CONVERTERS, SHIPPED, load_cached

_PICTURES = SHIPPED / "calibration" / "pictures.jpg"
_SOURCES = [*sorted(Path(__file__).parent.glob("yolo_*.py")), *CONVERTERS, _PICTURES]
_DEMO_STEP = 12  # frames

Finding = TypeVar("Finding", bound=BaseModel)

logger = logging.getLogger(__name__)


class _Fit(BaseModel):
    fault: str | None = None  # why the file must run as it is
    free_shape: bool = False


def fastest_form(
    file: YoloFile, settings: DetectorSettings, backend: Backend, wanted: Bools, threads: int
) -> SparseYolo | YoloFile:
    if backend.name in GPU_BACKENDS:
        return file
    forms = _Forms(file, backend, threads)
    wants_int8 = backend.precision == "int8" and settings.int8
    if fault := forms.fit.fault:
        level = logging.WARNING if wants_int8 and settings.int8 is True else logging.DEBUG
        logger.log(level, "%s runs as it is, not in INT8, since %s", file.path.name, fault)
        return file
    if not wants_int8:
        return forms.load("plain")
    if settings.int8 == "auto" and (doubt := forms.agreement().doubt(file.labels, wanted)):
        advice = "detector.int8=true overrules this"
        logger.info("%s stays in FP32, since %s; %s", file.path.name, doubt, advice)
        return forms.load("plain")
    return forms.load(backend.form)


class _Forms:
    """What imports onnx is imported late, so that a warm start does without it."""

    def __init__(self, file: YoloFile, backend: Backend, threads: int) -> None:
        self._file, self._backend, self._threads = file, backend, threads
        self._key = f"{sha256_of(file.path)} {file.letterbox}"

    @cached_property
    def fit(self) -> _Fit:
        if self._file.layout.final or self._file.layout.weights:
            return _Fit(fault="it gives masks or final boxes")
        return self._finding("fit", _Fit, self._try_cutting)

    def agreement(self) -> Agreement:
        return self._finding(self._backend.form, Agreement, self._try_int8)

    def load(self, form: Form) -> SparseYolo:
        return self._load(self._backend, form, self._letterbox(self.fit.free_shape))

    def _load(self, backend: Backend, form: Form, letterbox: Letterbox) -> SparseYolo:
        make_trunk = partial(self._make_trunk, form, letterbox)
        trunk = load_cached(backend, self._entry(form, ".onnx"), make_trunk, self._threads)
        boxes = load_cached(backend.host, self._entry("boxes", ".onnx"), self._make_boxes)
        return SparseYolo(trunk, boxes, letterbox, in_int8=form != "plain")

    def _letterbox(self, free_shape: bool) -> Letterbox:
        letterbox = self._file.letterbox
        return replace(letterbox, fixed=(None, None)) if free_shape else letterbox

    def _try_cutting(self) -> _Fit:
        from masktrail.detectors.yolo_calibration import pictures
        from masktrail.detectors.yolo_cut import UncuttableError, cut

        try:
            cut(self._file.path)
            sparse = self._load(self._backend.host, "plain", self._letterbox(free_shape=True))
        except (UncuttableError, InputError) as fault:
            return _Fit(fault=str(fault))
        picture = pictures(_PICTURES)[-1]
        if not _passes(lambda: is_same_network(self._file, sparse, picture)):
            return _Fit(fault="it decodes its boxes in another way")
        stride = sparse.letterbox.stride
        small = trunk_input(picture[: 3 * stride, :stride])
        return _Fit(free_shape=_passes(lambda: bool(sparse.trunk.run(small))))

    def _try_int8(self) -> Agreement:
        from masktrail.detectors.yolo_calibration import pictures
        from masktrail.sources.select import DEMO, open_source

        logger.info("Trying %s in INT8 (first use only)", self._file.path.name)
        frames = islice(open_source(DEMO), 0, None, _DEMO_STEP)
        images: list[Image] = [frame.image for frame in frames if frame.image is not None]
        exact = self._load(self._backend.host, "plain", self._letterbox(self.fit.free_shape))
        images += pictures(_PICTURES)[-3:]
        try:
            rough = self.load(self._backend.form)
        except InputError:
            return Agreement(runs=False)
        return compare(exact, rough, images, len(self._file.labels))

    def _make_trunk(self, form: Form, letterbox: Letterbox) -> bytes:
        from masktrail.detectors.yolo_calibration import calibrate, pictures
        from masktrail.detectors.yolo_cut import cut
        from masktrail.models.forms import in_form

        trunk, photographs = cut(self._file.path).trunk, pictures(_PICTURES)
        if not any(letterbox.fixed):
            letterbox = replace(letterbox, limits=photographs[0].shape[:2])
        canvases = (letterbox.fit(photograph)[0] for photograph in photographs)
        return in_form(trunk, form, lambda: calibrate(trunk, canvases))

    def _make_boxes(self) -> bytes:
        from masktrail.detectors.yolo_cut import cut

        return bytes(cut(self._file.path).boxes.SerializeToString())

    def _finding(self, what: str, kind: type[Finding], make: Callable[[], Finding]) -> Finding:
        entry = self._entry(what, ".trial")
        return cache.load_or_make(
            entry, kind.model_validate_json, lambda: make().model_dump_json().encode()
        )

    def _entry(self, what: str, suffix: str) -> Path:
        return cache.entry_path(f"yolo-{what}", suffix, self._key, *_SOURCES)


def _passes(trial: Callable[[], bool]) -> bool:
    try:
        return trial()
    except Exception:  # ONNX Runtime's errors share no narrower base
        return False
