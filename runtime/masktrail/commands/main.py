"""The masktrail program."""

import gc
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Annotated

import typer

from masktrail.commands.console import say, show_log_messages
from masktrail.errors import InputError, MasktrailError
from masktrail.sources.live.secrets import redact
from masktrail.telemetry import HUB_SWITCH, ONNX_RUNTIME_SWITCH

# Each is the function of that name, in the module of that name.
_COMMANDS = {
    "track": "track",
    "eval": "evaluate",
    "bench": "bench",
    "doctor": "doctor",
    "settings": "settings",
    "fetch": "fetch",
}


def main() -> None:
    """Exit status: 0 on success, 2 for a wrong call or unusable input, 1 for other failures."""
    for switch in (ONNX_RUNTIME_SWITCH, HUB_SWITCH):  # the process is ours, so for all of it
        os.environ.setdefault(switch, "1")
    show_log_messages()
    try:
        _build_app(sys.argv[1:2])(prog_name="masktrail")
    except (MasktrailError, OSError) as error:
        say(f"error: {redact(str(error))}")  # a camera's URL may have landed in any option
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def _build_app(first_argument: list[str]) -> typer.Typer:
    app = typer.Typer(
        callback=_program,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, command in _load_commands(first_argument).items():
        app.command(name)(command)
    return app


def _load_commands(first_argument: list[str]) -> dict[str, Callable[..., None]]:
    """The one that is named, or else all. The export package adds its own as entry points."""
    if own := _COMMANDS.keys() & first_argument:
        # Our arrays are small, and these pools spin on the cores that the networks need.
        for pool in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
            os.environ.setdefault(pool, "1")
        return {name: _load_own(name) for name in own}
    from importlib.metadata import entry_points  # slow, like the search through all packages

    added = {point.name: point for point in entry_points(group="masktrail.commands")}
    if named := added.keys() & first_argument:
        return {name: added[name].load() for name in named}
    commands = {name: _load_own(name) for name in _COMMANDS}
    return commands | {name: point.load() for name, point in added.items()}


def _load_own(name: str) -> Callable[..., None]:
    gc.disable()  # imports make no garbage, and looking for it takes a tenth of their time
    module = import_module(f"masktrail.commands.{_COMMANDS[name]}")
    gc.freeze()
    gc.enable()
    command: Callable[..., None] = getattr(module, _COMMANDS[name])
    return command


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"masktrail {version('masktrail')}")
        raise typer.Exit


def _program(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Lasting ids and pixel masks for every object in a video."""
