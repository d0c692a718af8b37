"""`masktrail train detector`: label, train, export and score. A finished stage is not redone."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from masktrail.backends.select import open_backend
from masktrail.cores import usable_cores
from masktrail.detectors.base import Detector
from masktrail.detectors.labels import wanted_classes
from masktrail.detectors.select import open_detector
from masktrail.detectors.settings import DetectorSettings
from masktrail.errors import InputError
from masktrail.sources.source import Source
from masktrail_export.hlrnet.examples import Examples
from masktrail_export.hlrnet.job import TEACHER, TEACHER_SIZE, Job, claim_folder, open_material
from masktrail_export.hlrnet.mosaic import suitable_size
from masktrail_export.hlrnet.scoring import Report
from masktrail_export.hlrnet.teaching import label, read_answers, taught_examples

Clock = Callable[[], float]

_LABELLING_SHARE = 1 / 3
_FEW_BOXES, _POOR_RECALL = 100, 50

log = logging.getLogger(__name__)


def train_detector(job: Job, clock: Clock = time.monotonic) -> Report:
    """Leave a model folder in `job.out`. `clock` counts the seconds of the budget."""
    material = open_material(job)
    if isinstance(material, Examples):
        with _claimed(job):
            return _learn(job, material, job.minutes, clock)
    teacher = _open_teacher(job)
    with _claimed(job):
        labelling_minutes = _teach(job, material, teacher, clock)
        examples = taught_examples(job.frames, teacher.labels, job.classes)
        return _learn(job, examples, max(job.minutes - labelling_minutes, job.minutes / 2), clock)


@contextmanager
def _claimed(job: Job) -> Iterator[None]:
    claim_folder(job)
    try:
        held = FileLock(job.work / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"another training is at work in {job.out}") from None
    with held:
        yield


def _open_teacher(job: Job) -> Detector:
    settings = DetectorSettings(name=job.teacher or TEACHER, size=job.teacher_size or TEACHER_SIZE)
    teacher = open_detector(settings, open_backend(), None, usable_cores())
    if teacher is None:
        raise InputError("video without labels needs a teacher, so --teacher can't be none")
    wanted_classes(teacher.labels, job.classes)
    return teacher


def _teach(job: Job, sources: Sequence[Source], teacher: Detector, clock: Clock) -> float:
    """Give the minutes that the teacher took, in this run and in earlier ones."""
    finished = job.work / "labelled"
    if not (finished.exists() and job.frames.exists()):
        seconds = _LABELLING_SHARE * job.minutes * 60
        label(sources, teacher, job.classes, job.frames, seconds, clock)
        finished.touch()
    return sum(answer.seconds for answer in read_answers(job.frames)) / 60


def _learn(job: Job, examples: Examples, minutes: float, clock: Clock) -> Report:
    # Torch takes seconds to import, which bad input should not wait for.
    from masktrail_export.hlrnet.export import export_detector
    from masktrail_export.hlrnet.training import train_network

    size = job.size or suitable_size(examples.training)
    counts = zip(examples.labels, examples.counts(), strict=True)
    log.info(
        "Training at size %d on %d images, with %d held out. Boxes: %s",
        *(size, len(examples.training), len(examples.held_out)),
        ", ".join(f"{name} {count}" for name, count in counts),
    )
    if examples.counts().sum() < _FEW_BOXES:
        log.warning("with under %d boxes, it will find little that it has not seen", _FEW_BOXES)
    model = train_network(examples, size, job.checkpoint, minutes, clock=clock)
    log.info("Exporting and scoring")
    with TemporaryDirectory(dir=job.work) as draft:  # an earlier model stays whole meanwhile
        report = export_detector(model, examples, size, Path(draft))
        for path in [*Path(draft).iterdir()]:
            path.replace(job.out / path.name)
    if report.recall < _POOR_RECALL:
        log.warning(
            "it is sure of only %.0f%% of the held-out objects; "
            "give it more --minutes, more images or a larger --size",
            report.recall,
        )
    return report
