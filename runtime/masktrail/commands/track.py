"""masktrail track."""

import webbrowser
from contextlib import ExitStack, closing
from pathlib import Path
from threading import Thread
from typing import Annotated

from typer import Argument, Exit, Option

from masktrail.commands import options
from masktrail.commands.console import say
from masktrail.commands.recording import record
from masktrail.commands.stopping import stop_requests
from masktrail.config import load_config, parse_overrides
from masktrail.errors import InputError
from masktrail.jobs import Job, check_something_to_track, choose_detector, plan_jobs
from masktrail.live.run import Run
from masktrail.outputs.targets import Kind, Targets, path_for, plan_targets
from masktrail.sources.select import DEMO

DEMO_VIDEO = Path("runs", "demo.mp4")
ANY_PORT = "0"


def track(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE",
            show_default=False,
            help="A video, an image folder, a MOTChallenge sequence folder, an rtsp or http URL, "
            'a webcam\'s index or device, - for standard input, or "demo". '
            "With none, the cameras of the settings file.",
        ),
    ] = None,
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
    state: Annotated[
        Path | None, Option(metavar="FILE", help="Keep ids over a restart in this file.")
    ] = None,
    show: Annotated[bool, Option("--show", help="Open the live view in a browser.")] = False,
    serve: Annotated[
        str | None, Option(metavar="[HOST:]PORT", help="Serve the live view, health and metrics.")
    ] = None,
    mqtt: Annotated[
        str | None, Option(metavar="URL", help="Send events to this MQTT broker.")
    ] = None,
) -> None:
    """Give every object in a video or on a camera a lasting id and a mask.

    With several sources, put {source} in each path: it stands for the source's name.
    """
    chosen = load_config(
        config,
        parse_overrides(settings or []),
        classes=classes,
        detector=choose_detector(detector, has_detections=detections is not None),
        backend=backend,
    )
    viewed = show or serve is not None
    by_hand = bool(first_mask or state or viewed)
    check_something_to_track(chosen, has_detections=bool(detections), has_mask=by_hand)
    files = {"detections": detections, "first_mask": first_mask, "state": state}
    jobs = plan_jobs(sources or [], chosen, max_frames=max_frames, **files)
    asked: dict[Kind, Path | None] = {
        "mot": save_mot,
        "mots": save_mots,
        "masks": save_masks,
        "jsonl": save_jsonl,
        "video": save_video,
    }
    patterns: Targets = {kind: path for kind, path in asked.items() if path}
    is_used = viewed or mqtt is not None
    if not (patterns or is_used) and sources == [DEMO]:
        patterns = {"video": DEMO_VIDEO}
    other_inputs = [Path(config), Path(chosen.detector.name)]
    other_inputs += [path_for(job.name, first_mask) for job in jobs if first_mask]
    plans = plan_targets(patterns, [job.recordable for job in jobs], other_inputs)
    _keep_apart(jobs, plans)

    with ExitStack() as stack:
        address, publisher = ANY_PORT if serve is None else serve, None
        if viewed:
            from masktrail.serving.address import listen

            listen(address).close()  # a bad address is refused before the models load
        if mqtt is not None:
            from masktrail.serving.mqtt import EventPublisher

            publisher = stack.enter_context(closing(EventPublisher(mqtt)))
        run = stack.enter_context(Run(jobs))
        stop = stack.enter_context(stop_requests(run.stop))
        if viewed:
            from masktrail.serving import server as serving

            view = stack.enter_context(serving.serve(run.channels, address, mqtt=publisher))
            say(f"Live view: {view.url}")
            if show:  # some browsers return only when they are closed
                Thread(target=webbrowser.open, args=[view.browser_url], daemon=True).start()
        targets = dict(zip(run.channels, plans, strict=True))
        engine = f"{run.parts.backend.name}, {run.parts.backend.precision}"
        for group in run.groups:
            record(group, targets, publisher.publish if publisher else None, engine)
            # A signal is how a live run ends; a file's outputs are incomplete.
            if stop.signal_number and not run.is_live:
                raise Exit(128 + stop.signal_number)
    if not (patterns or is_used):
        say("Nothing was saved: add --save-video FILE, or another --save-* option.")


def _keep_apart(jobs: list[Job], plans: list[Targets]) -> None:
    outputs = {path.resolve() for targets in plans for path in targets.values()}
    for job in jobs:
        if job.state and job.state.resolve() in outputs:
            raise InputError(f"--state and a --save-* option both write to {job.state}")
