"""Have a slow, strong detector label runs of frames from a user's videos."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, groupby, islice
from pathlib import Path

import cv2
import numpy as np
from pydantic import BaseModel, ValidationError
from tqdm import tqdm

from masktrail.arrays import Bools
from masktrail.atomic import write_atomically
from masktrail.detections import Detections
from masktrail.detectors.base import Detector
from masktrail.detectors.labels import wanted_classes
from masktrail.errors import InputError
from masktrail.frame import Frame
from masktrail.sources.source import Source
from masktrail_export.hlrnet.cleaning import DOUBTFUL, clean
from masktrail_export.hlrnet.examples import Example, Examples, hold_out_last

_RATE = 7  # frames a second: enough to track by overlap
_RUN = 16  # frames that are labelled in a row, so that they can be tracked
_MOST_FRAMES = 4000
_RAREST_CLASS = 0.01  # share of the boxes; a rarer class is likelier a mistake

log = logging.getLogger(__name__)


class Answer(BaseModel):
    """What the teacher said of one frame."""

    source: int
    place: int  # among the frames that could be labelled, of all sources
    time: float
    size: tuple[int, int]
    seconds: float  # that the teacher took
    rows: list[tuple[float, float, float, float, float, int]]


def label(
    sources: Sequence[Source],
    teacher: Detector,
    classes: Sequence[str] | None,
    folder: Path,
    seconds: float,
    clock: Callable[[], float],
) -> None:
    """Spread the teacher's time evenly, and stay for a run where it sees something. It resumes."""
    answers, wanted = read_answers(folder), wanted_classes(teacher.labels, classes)
    spent = sum(answer.seconds for answer in answers)
    lengths = (source.length or sum(1 for _ in source) for source in sources)
    total = sum(math.ceil(length / _step(s)) for length, s in zip(lengths, sources, strict=True))
    frames = tqdm(_candidates(sources), "labelling", total, unit="frame", mininterval=1)
    for place, (source, frame) in enumerate(frames):
        if answers and place <= answers[-1].place:
            continue
        is_due = max(spent / seconds, len(answers) / _MOST_FRAMES) <= min(place / total, 1)
        if not (is_due or _is_within_run(answers, place, wanted)):
            continue
        assert frame.image is not None
        start = clock()
        found = teacher.detect(frame.image)
        answer = Answer(
            source=source,
            place=place,
            time=frame.time,
            size=frame.image.shape[1::-1],
            seconds=clock() - start,
            rows=np.column_stack([found.boxes, found.scores, found.classes]).round(3).tolist(),
        )
        write_atomically(_picture(folder, answer), cv2.imencode(".jpg", frame.image)[1].tobytes())
        write_atomically(folder / f"{place:08}.json", answer.model_dump_json().encode())
        answers.append(answer)
        spent += answer.seconds


def _is_within_run(answers: Sequence[Answer], place: int, wanted: Bools) -> bool:
    length = 0
    while length < len(answers) and answers[-1 - length].place == place - 1 - length:
        length += 1
    if length % _RUN == 0:
        return False
    latest = answers[-min(length, 2) :]
    return any(score >= DOUBTFUL and wanted[kind] for a in latest for *_, score, kind in a.rows)


def read_answers(folder: Path) -> list[Answer]:
    answers = []
    for path in sorted(folder.glob("*.json")):
        try:
            answers.append(Answer.model_validate_json(path.read_bytes()))
        except ValidationError:
            raise InputError(f"{path} is damaged; delete it and try again") from None
    return answers


def taught_examples(folder: Path, labels: Sequence[str], classes: Sequence[str] | None) -> Examples:
    """The teacher's answers, cleaned. Without `classes`, all that it saw often are kept."""
    wanted, examples = wanted_classes(labels, classes), []
    answers = read_answers(folder)
    # Frames of one source with no place left out between them form a run.
    for _, pairs in groupby(enumerate(answers), lambda p: (p[1].source, p[1].place - p[0])):
        run = [answer for _, answer in pairs]
        found = [Detections.from_rows(answer.rows) for answer in run]
        cleaned = clean([answer.time for answer in run], [f[wanted[f.classes]] for f in found])
        for answer, parts in zip(run, cleaned, strict=True):
            examples.append(Example(_picture(folder, answer), answer.size, *parts))
    counts = Examples(labels, examples, []).counts()
    if not counts.any():
        raise InputError(
            f"the teacher was sure of no {' or '.join(classes or ['object'])} in {len(answers)} "
            f"frames. Its likeliest guesses: {_guesses(answers, labels)}"
        )
    log.info("The teacher found %d boxes in %d frames", counts.sum(), len(examples))
    taught = hold_out_last(labels, examples)
    counts = taught.counts()
    common = [*compress(labels, counts >= _RAREST_CLASS * counts.sum())]
    return taught.narrowed(classes or common)


def _guesses(answers: Sequence[Answer], labels: Sequence[str]) -> str:
    found = Detections.from_rows([row for answer in answers for row in answer.rows])
    weights = np.bincount(found.classes, found.scores)
    return ", ".join(labels[i] for i in np.argsort(-weights)[:3] if weights[i]) or "none"


def _candidates(sources: Sequence[Source]) -> Iterator[tuple[int, Frame]]:
    for number, source in enumerate(sources):
        for frame in islice(source, 0, None, _step(source)):
            yield number, frame


def _step(source: Source) -> int:
    return max(round(source.frame_rate / _RATE), 1)


def _picture(folder: Path, answer: Answer) -> Path:
    return folder / f"{answer.place:08}.jpg"
