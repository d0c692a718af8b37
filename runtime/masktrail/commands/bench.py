"""masktrail bench."""

import json
import signal
from dataclasses import asdict
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Argument, Exit, Option, echo

from masktrail.bench.figures import Report
from masktrail.bench.isolation import in_new_process
from masktrail.bench.plot import check_can_plot, write_plot
from masktrail.bench.sample import Sample
from masktrail.bench.sweeps import Plan, cases_of, describe_device
from masktrail.bench.table import format_report
from masktrail.commands import options
from masktrail.commands.console import say, show_log_messages
from masktrail.config import load_config, parse_overrides
from masktrail.errors import InputError, MasktrailError
from masktrail.jobs import NO_DETECTOR, plan_jobs
from masktrail.outputs.targets import check_writable
from masktrail.outputs.writer import STANDARD_OUTPUT
from masktrail.sources.select import DEMO

SECONDS = 0.1, 3600
OBJECTS, HEIGHTS, CAMERAS = (1, 4096), (64, 4320), (1, 64)


def bench(
    source: Annotated[
        str, Argument(metavar="[SOURCE]", help="Anything that `masktrail track` reads.")
    ] = DEMO,
    seconds: Annotated[float, Option(metavar="S", help="To measure each case for.")] = 2.5,
    objects: Annotated[
        str, Option(metavar="N,N|none", help="Numbers of figures to draw and track.")
    ] = "1,8,32",
    resolutions: Annotated[
        str, Option(metavar="H,H|none", help="Heights to scale the source to.")
    ] = "360,720,1080",
    cameras: Annotated[
        str, Option(metavar="N,N|none", help="Numbers of cameras that replay the source.")
    ] = "1,2,4",
    save_json: Annotated[Path | None, Option(metavar="FILE|-", help="The figures as JSON.")] = None,
    save_plot: Annotated[
        Path | None, Option(metavar="FILE", help="A plot, as PNG, SVG or PDF.")
    ] = None,
    config: options.ConfigOption = "default",
    settings: options.SetOption = None,
    detector: options.DetectorOption = None,
    classes: options.ClassesOption = None,
    backend: options.BackendOption = None,
) -> None:
    """Measure speed, latency and memory on this device, by objects, resolution and cameras."""
    overrides = parse_overrides(settings or [])
    chosen = load_config(config, overrides, classes=classes, detector=detector, backend=backend)
    if chosen.detector.name == NO_DETECTOR:
        raise InputError("with no detector there is nothing to track, and so nothing to measure")
    if not SECONDS[0] <= seconds <= SECONDS[1]:
        raise InputError(f"--seconds must be from {SECONDS[0]} to {SECONDS[1]}, got {seconds}")
    (job,) = plan_jobs([source], chosen)
    plan = Plan(
        job,
        seconds,
        _numbers(objects, "--objects", *OBJECTS),
        _numbers(resolutions, "--resolutions", *HEIGHTS),
        _numbers(cameras, "--cameras", *CAMERAS),
    )
    _check_outputs(save_json, save_plot, [*job.paths, Path(config), Path(chosen.detector.name)])

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clips are cleared away
    sample = Sample.of(job, seconds)
    device = in_new_process(partial(describe_device, chosen), show_log_messages)
    report = Report(job.name, device, job.config.model_dump(mode="json", exclude={"cameras"}))
    try:
        with TemporaryDirectory(prefix="masktrail-bench-") as scratch:
            for case in cases_of(plan, sample, Path(scratch)):
                say(f"measuring {case.sweep}: {case.title}")
                try:
                    figures = in_new_process(case.measure)
                    report.sweeps.setdefault(case.sweep, []).append(figures)
                except MasktrailError as error:
                    report.failures.append(f"{case.sweep}: {case.title}: {error}")
                    say(f"error: {report.failures[-1]}")
    finally:  # Ctrl-C loses no finished case
        if report.sweeps:
            _show(report, save_json, save_plot)
    if report.failures:
        raise Exit(1)


def _numbers(text: str, option: str, least: int, most: int) -> list[int]:
    words = [] if text == "none" else [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() and len(word) < 9 and least <= int(word) <= most for word in words):
        raise InputError(
            f"{option} takes numbers from {least} to {most} with commas between them, or none; "
            f"got {text!r}"
        )
    return sorted(set(map(int, words)))


def _check_outputs(json_path: Path | None, plot_path: Path | None, inputs: list[Path]) -> None:
    if plot_path:
        check_can_plot(plot_path)
    if json_path and plot_path and json_path.resolve() == plot_path.resolve():
        raise InputError(f"--save-json and --save-plot both write to {json_path}")
    for path in filter(None, (json_path, plot_path)):
        check_writable(path, inputs)


def _show(report: Report, json_path: Path | None, plot_path: Path | None) -> None:
    echo(format_report(report), err=json_path == STANDARD_OUTPUT)
    for path in filter(None, (json_path, plot_path)):
        path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(asdict(report), indent=2)
    if json_path == STANDARD_OUTPUT:
        echo(text)
    elif json_path:
        json_path.write_text(text + "\n", encoding="utf-8")
    if plot_path:
        write_plot(report, plot_path)
