"""What a user asks to be trained, checked before any time is spent. It needs no torch."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from masktrail.atomic import write_atomically
from masktrail.errors import InputError
from masktrail.sources.images import IMAGE_ENDINGS, list_files
from masktrail.sources.select import open_source
from masktrail.sources.source import Source
from masktrail_export.hlrnet.coco_labels import find_coco, read_coco
from masktrail_export.hlrnet.examples import Examples
from masktrail_export.hlrnet.yolo_labels import find_yolo, read_yolo

TEACHER, TEACHER_SIZE = "detr", 768
_MARK = "job.json"


@dataclass(frozen=True)
class Job:
    sources: Sequence[str]
    out: Path
    minutes: float
    classes: Sequence[str] | None = None
    size: int | None = None
    images: Path | None = None
    max_frames: int | None = None
    teacher: str | None = None
    teacher_size: int | None = None

    @property
    def work(self) -> Path:
        return self.out / "work"

    @property
    def frames(self) -> Path:
        return self.work / "frames"

    @property
    def checkpoint(self) -> Path:
        return self.work / "detector.checkpoint"


def open_material(job: Job) -> Examples | list[Source]:
    """The user's labels, or else the videos that a teacher is to label."""
    paths = [Path(source) for source in job.sources]
    coco, yolo = [find_coco(path) for path in paths], [find_yolo(path) for path in paths]
    if job.images and not all(coco):
        raise InputError("--images goes with COCO's labels only")
    if not any(coco) and not any(yolo):
        for path in paths:
            if _has_other_labels(path):
                raise InputError(
                    f"can't take labels from {path}; expected COCO's JSON file, YOLO's data.yaml, "
                    "or a folder with images/ and labels/"
                )
        return [open_source(source, max_frames=job.max_frames) for source in job.sources]
    if job.max_frames or job.teacher or job.teacher_size:
        raise InputError("--max-frames, --teacher and --teacher-size go with unlabelled video only")
    if all(coco):
        examples = read_coco([file for files in coco for file in files], job.images)
    elif len(yolo) == 1 and yolo[0]:
        examples = read_yolo(yolo[0])
    else:
        raise InputError("give videos, or COCO's files, or one YOLO data set, but no mixture")
    return examples.narrowed(job.classes)


def claim_folder(job: Job) -> None:
    """Refuse a folder that holds anything but this same training, which is then resumed."""
    labelling = {
        "sources": [str(Path(source).resolve()) for source in job.sources],
        "--max-frames": job.max_frames,
        "--teacher": job.teacher,
        "--teacher-size": job.teacher_size,
    }
    asked = labelling | {"--classes": job.classes and sorted(job.classes), "--size": job.size}
    mark = job.work / _MARK
    if not mark.is_file() and job.out.exists() and (job.out.is_file() or any(job.out.iterdir())):
        raise InputError(
            f"{job.out} is in use, and not by a training to resume; name another --out"
        )
    binding = asked if job.checkpoint.exists() else labelling if job.frames.exists() else {}
    earlier = {}
    with suppress(FileNotFoundError, ValueError, TypeError):
        earlier = dict(json.loads(mark.read_bytes()))
    if changed := [key for key, value in binding.items() if earlier.get(key) != value]:
        raise InputError(
            f"{job.out} holds a training with other {changed[0]}; "
            "repeat that command to resume it, or name another --out"
        )
    write_atomically(mark, json.dumps(asked, indent=2).encode())


def _has_other_labels(path: Path) -> bool:
    """Labels that we can't place must not be passed over in silence."""
    if not path.is_dir():
        return path.is_file() and path.suffix.lower() in (".txt", ".xml", ".csv")
    stems = {image.stem for image in list_files(path, IMAGE_ENDINGS)}
    return any(
        file.stem in stems or b'"annotations"' in file.read_bytes()
        for file in list_files(path, (".xml", ".json"))
    )
