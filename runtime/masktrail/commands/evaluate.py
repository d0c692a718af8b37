"""masktrail eval."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option, echo

from masktrail.arrays import Ints
from masktrail.commands import options
from masktrail.commands.console import with_progress
from masktrail.config import Config, load_config, parse_overrides
from masktrail.errors import InputError
from masktrail.evaluation import davis, mot
from masktrail.evaluation.datasets import (
    MaskSequence,
    find_box_sequences,
    find_mask_sequences,
    select_names,
)
from masktrail.evaluation.report import Report
from masktrail.following import follow
from masktrail.jobs import NO_DETECTOR, check_something_to_track, choose_detector
from masktrail.outputs.recorder import Recorder
from masktrail.outputs.targets import PLACEHOLDER, Targets, check_writable, plan_targets
from masktrail.outputs.writer import STANDARD_OUTPUT
from masktrail.result import Result
from masktrail.sources.id_image import VOID, read_id_image
from masktrail.sources.mot_table import read_mot_table
from masktrail.sources.select import open_source
from masktrail.sources.source import Source
from masktrail.tracker import Tracker


@dataclass(frozen=True)
class _Run:
    """How to come by the results to score."""

    config: Config
    max_frames: int | None
    given_detections: bool
    read_from: Path | None  # existing results, in place of tracking
    save_to: Path | None


def evaluate(
    dataset: Annotated[
        Path,
        Argument(
            exists=True, file_okay=False, help="A MOTChallenge or DAVIS folder, or one sequence."
        ),
    ],
    sequences: Annotated[
        str, Option(metavar="A,B", help="Only these sequences; * and ? are wild cards.")
    ] = "",
    split: Annotated[str | None, Option(metavar="NAME", help="Such as train or val.")] = None,
    detections: Annotated[
        bool, Option("--detections", help="Use each sequence's det/det.txt in place of a detector.")
    ] = False,
    no_prompt: Annotated[
        bool, Option("--no-prompt", help="DAVIS: find the objects without a first mask.")
    ] = False,
    results: Annotated[
        Path | None,
        Option(metavar="DIR", help="Score DIR/NAME.txt or DIR/NAME/*.png instead of tracking."),
    ] = None,
    save_results: Annotated[
        Path | None, Option(metavar="DIR", help="Keep the results, as --results reads them.")
    ] = None,
    save_json: Annotated[Path | None, Option(metavar="FILE|-", help="The scores as JSON.")] = None,
    config: options.ConfigOption = "default",
    settings: options.SetOption = None,
    detector: options.DetectorOption = None,
    classes: options.ClassesOption = None,
    backend: options.BackendOption = None,
    max_frames: options.MaxFramesOption = None,
) -> None:
    """Score tracking on labelled sequences: HOTA, IDF1 and MOTA for boxes, J&F for masks."""
    boxes = find_box_sequences(dataset, split)
    masks = {} if boxes else find_mask_sequences(dataset, split, prompted=not no_prompt)
    if not boxes and not masks:
        labels = f"{mot.LABELS}, {'objects' if no_prompt else 'masks'}/ or JPEGImages/"
        raise InputError(f"found no labelled sequences in {dataset / (split or '')} ({labels})")
    if (boxes and no_prompt) or (masks and detections):
        raise InputError("--detections is for MOTChallenge data, and --no-prompt for DAVIS data")
    if results and save_results:
        raise InputError("--results scores existing files, so there is nothing for --save-results")
    if save_json:
        check_writable(save_json, [Path(config), *(f / mot.LABELS for f in boxes.values())])
    names = select_names(list(boxes or masks), sequences.replace(",", " ").split())

    overrides = parse_overrides(settings or [])
    if masks and not no_prompt and "detector.name" not in overrides:
        detector = detector or NO_DETECTOR
    chosen = load_config(
        config,
        overrides,
        classes=classes,
        detector=choose_detector(detector, has_detections=detections),
        backend=backend,
    )
    if boxes and not chosen.classes:
        chosen = load_config(chosen, classes=["person"])
    run = _Run(chosen, max_frames, detections, results, save_results)
    if boxes:
        report = _score_boxes({name: boxes[name] for name in names}, run)
    else:
        report = _score_masks({name: masks[name] for name in names}, run, prompted=not no_prompt)
    _show(report, save_json)


def _score_boxes(folders: Mapping[str, Path], run: _Run) -> Report:
    mot.import_trackeval()  # a missing extra is reported before the long work
    if run.read_from:
        tables = [read_mot_table(run.read_from / f"{name}.txt") for name in folders]
    else:
        check_something_to_track(run.config, has_detections=run.given_detections)
        sources = [_open(folder, run) for folder in folders.values()]
        patterns: Targets = {"mot": run.save_to / f"{PLACEHOLDER}.txt"} if run.save_to else {}
        plans = plan_targets(patterns, sources)
        with Tracker(run.config) as tracker:
            tables = [
                mot.table_of(_recorded(follow(tracker, source), source, targets))
                for source, targets in zip(sources, plans, strict=True)
            ]
    return mot.score_mot(dict(zip(folders.values(), tables, strict=True)), run.max_frames)


def _score_masks(sequences: Mapping[str, MaskSequence], run: _Run, *, prompted: bool) -> Report:
    score = davis.score_from_first_mask if prompted else davis.score_without_prompt
    label_files = {name: sequence.label_files() for name, sequence in sequences.items()}
    scores = {}
    if run.read_from:
        for name, sequence in sequences.items():
            found = (read_id_image(run.read_from / name / path.name) for path in label_files[name])
            scores[name] = score(sequence.truths(run.max_frames), found)
        return davis.report_of(scores)

    check_something_to_track(run.config, has_mask=prompted)
    sources = [_open(sequence.frames, run) for sequence in sequences.values()]
    patterns: Targets = {"masks": run.save_to / PLACEHOLDER} if run.save_to else {}
    plans = plan_targets(patterns, sources, [sequence.labels for sequence in sequences.values()])
    with Tracker(run.config) as tracker:
        for (name, sequence), source, targets in zip(
            sequences.items(), sources, plans, strict=True
        ):
            first_ids = _first_ids(sequence) if prompted else None
            tracked = _recorded(follow(tracker, source, first_ids), source, targets)
            scores[name] = score(sequence.truths(run.max_frames), (r.id_map for r in tracked))
            for _ in tracked:  # to its end, which closes the outputs
                pass
    return davis.report_of(scores)


def _open(folder: Path, run: _Run) -> Source:
    return open_source(
        folder,
        frame_rate=run.config.frame_rate,
        detections=folder / mot.DETECTIONS if run.given_detections else None,
        max_frames=run.max_frames,
    )


def _first_ids(sequence: MaskSequence) -> Ints:
    truth = next(sequence.truths())
    return np.where(truth == VOID, 0, truth)


def _recorded(results: Iterable[Result], source: Source, targets: Targets) -> Iterator[Result]:
    with closing(Recorder(targets, source)) as recorder:
        for result in with_progress(results, source.name, source.length):
            recorder.write(result)
            yield result


def _show(report: Report, json_path: Path | None) -> None:
    echo(report.table(), err=json_path == STANDARD_OUTPUT)
    text = json.dumps(asdict(report), indent=2)
    if json_path == STANDARD_OUTPUT:
        echo(text)
    elif json_path:
        json_path.parent.mkdir(parents=True, exist_ok=True)
        json_path.write_text(text + "\n", encoding="utf-8")
