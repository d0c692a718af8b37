"""masktrail track."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from time import perf_counter
from typing import Annotated

from typer import Argument, Exit, Option

from masktrail.commands import options
from masktrail.commands.console import say, with_progress
from masktrail.commands.stopping import StopRequest, stop_requests
from masktrail.config import load_config, parse_overrides
from masktrail.errors import InputError
from masktrail.outputs.recorder import Recorder
from masktrail.outputs.targets import PLACEHOLDER, Kind, Targets, path_for, plan_targets
from masktrail.outputs.writer import STANDARD_OUTPUT
from masktrail.result import Result
from masktrail.sources.select import DEMO, open_source, source_name
from masktrail.sources.source import Source
from masktrail.stream import check_something_to_track, choose_detector, follow, read_first_mask
from masktrail.tracker import Tracker

DEMO_VIDEO = Path("runs", "demo.mp4")


def track(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE",
            help='A video, an image folder, a MOTChallenge sequence folder, or "demo".',
        ),
    ],
    config: options.ConfigOption = "default",
    settings: options.SetOption = None,
    detector: options.DetectorOption = None,
    detections: Annotated[
        Path | None, Option(metavar="FILE", help="MOTChallenge detections, in place of a detector.")
    ] = None,
    first_mask: Annotated[
        Path | None, Option(metavar="PNG", help="Follow the objects of this id image.")
    ] = None,
    classes: options.ClassesOption = None,
    backend: options.BackendOption = None,
    max_frames: options.MaxFramesOption = None,
    save_mot: Annotated[Path | None, Option(metavar="FILE", help="Boxes, as MOTChallenge.")] = None,
    save_mots: Annotated[Path | None, Option(metavar="FILE", help="Masks, as MOTS.")] = None,
    save_masks: Annotated[Path | None, Option(metavar="DIR", help="Id images, as DAVIS.")] = None,
    save_jsonl: Annotated[
        Path | None, Option(metavar="FILE|-", help="Objects, masks and events, a line a frame.")
    ] = None,
    save_video: Annotated[Path | None, Option(metavar="FILE", help="The overlay video.")] = None,
) -> None:
    """Give every object in a video a lasting id and a mask.

    With several sources, put {source} in each path: it stands for the source's name.
    """
    chosen = load_config(
        config,
        parse_overrides(settings or []),
        classes=classes,
        detector=choose_detector(detector, has_detections=detections is not None),
        backend=backend,
    )
    check_something_to_track(chosen, has_detections=bool(detections), has_mask=bool(first_mask))
    detection_files = _for_each(sources, detections, "--detections")
    mask_files = _for_each(sources, first_mask, "--first-mask")
    opened = [
        open_source(source, frame_rate=chosen.frame_rate, detections=file, max_frames=max_frames)
        for source, file in zip(sources, detection_files, strict=True)
    ]
    first_ids = [
        read_first_mask(file, source) if file else None
        for source, file in zip(opened, mask_files, strict=True)
    ]
    asked: dict[Kind, Path | None] = {
        "mot": save_mot,
        "mots": save_mots,
        "masks": save_masks,
        "jsonl": save_jsonl,
        "video": save_video,
    }
    patterns: Targets = {kind: path for kind, path in asked.items() if path}
    if not patterns and sources == [DEMO]:
        patterns = {"video": DEMO_VIDEO}
    other_inputs = [Path(config), Path(chosen.detector.name), *filter(None, mask_files)]
    plans = plan_targets(patterns, opened, other_inputs)

    with Tracker(chosen) as tracker, stop_requests() as stop:
        engine = f"{tracker.backend.name}, {tracker.backend.precision}"
        for source, ids, targets in zip(opened, first_ids, plans, strict=True):
            _record(follow(tracker, source, ids), source, targets, engine, stop)
            if stop.signal_number:
                raise Exit(128 + stop.signal_number)
    if not patterns:
        say("Nothing was saved: add --save-video FILE, or another --save-* option.")


def _for_each(sources: list[str], pattern: Path | None, option: str) -> list[Path | None]:
    if pattern and len(sources) > 1 and PLACEHOLDER not in str(pattern):
        raise InputError(f"each source needs its own file: put {PLACEHOLDER} in {option}")
    return [pattern and path_for(source_name(source), pattern) for source in sources]


def _record(
    results: Generator[Result], source: Source, targets: Targets, engine: str, stop: StopRequest
) -> None:
    """Write one source's results to its outputs, and sum up."""
    frames = objects = 0
    started = perf_counter()
    with closing(results), closing(Recorder(targets, source)) as recorder:
        for result in with_progress(results, source.name, source.length):
            recorder.write(result)
            frames += 1
            objects += sum(event.type == "start" for event in result.events)
            if stop.signal_number:
                break
    speed = frames / (perf_counter() - started)
    say(
        f"{source.name}: {'stopped after ' if stop.signal_number else ''}"
        f"{_count(frames, 'frame')}, {_count(objects, 'object')}, {speed:.1f} FPS ({engine})"
    )
    for kind, path in targets.items():
        if path != STANDARD_OUTPUT:
            say(f"  {kind}: {path.absolute()}")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
