"""Which cases are run, and on what."""

import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from masktrail.bench.cameras import measure_cameras
from masktrail.bench.figures import Figures, Sweep
from masktrail.bench.files import measure_file, measure_steps
from masktrail.bench.sample import Sample
from masktrail.config import Config
from masktrail.cores import usable_cores
from masktrail.errors import InputError
from masktrail.jobs import Job
from masktrail.parts import Parts
from masktrail.sources.live.address import STANDARD_INPUT


@dataclass(frozen=True)
class Plan:
    job: Job
    seconds: float  # for each case, after its warm-up
    objects: Sequence[int]
    heights: Sequence[int]
    cameras: Sequence[int]

    def __post_init__(self) -> None:
        config = self.job.config
        most = min(config.tracks.max_objects, config.keyframes.max_detections)
        if max(self.objects, default=0) > most:
            raise InputError(
                f"these settings track at most {most} objects: ask for fewer with --objects, "
                "or raise tracks.max_objects and keyframes.max_detections"
            )


@dataclass(frozen=True)
class Case:
    sweep: Sweep
    title: str
    measure: Callable[[], Figures]  # it can be sent to another process


def describe_device(config: Config) -> dict[str, str | int]:
    """It also fetches and converts the models, which no case should have to do."""
    backend = Parts.load(config).backend
    return {
        "detector": Path(config.detector.name).name,
        "backend": backend.name,
        "precision": backend.precision,
        "cores": usable_cores(),
        "machine": f"{platform.system()} {platform.machine()}",
        "masktrail": version("masktrail"),
    }


def cases_of(plan: Plan, sample: Sample, scratch: Path) -> Iterator[Case]:
    """Clips are written between cases, as they are needed."""
    job, seconds = plan.job, plan.seconds
    config, file = job.config, job.address
    if plan.cameras or not job.file:
        loop = sample.write_clip(scratch / "loop.mp4", sample.size[0], and_back=True)
        file = file if job.file else loop

    if not job.is_live:
        yield Case("source", "as a file", partial(measure_file, config, file, seconds))
    elif job.address != STANDARD_INPUT:  # which can't be opened a second time
        yield Case("source", "live", partial(measure_cameras, config, job.address, seconds))
    yield Case("source", "step by step", partial(measure_steps, config, file, seconds))
    for count in plan.objects:
        yield Case("objects", f"{count}", partial(measure_steps, config, file, seconds, count))
    for height in plan.heights:
        scaled = sample.write_clip(scratch / f"{height}.mp4", height)
        yield Case("resolution", f"{height}p", partial(measure_steps, config, scaled, seconds))
    for count in plan.cameras:
        yield Case("cameras", f"{count}", partial(measure_cameras, config, loop, seconds, count))
