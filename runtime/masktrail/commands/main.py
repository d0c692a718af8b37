"""The masktrail program."""

import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from masktrail.commands.console import say, show_log_messages
from masktrail.errors import InputError, MasktrailError
from masktrail.sources.live.secrets import redact


def main() -> None:
    """Exit status: 0 on success, 2 for a wrong call or unusable input, 1 for other failures."""
    show_log_messages()
    try:
        _build_app(sys.argv[1:2])(prog_name="masktrail")
    except (MasktrailError, OSError) as error:
        say(f"error: {redact(str(error))}")  # a camera's URL may have landed in any option
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt:
        sys.exit(130)


def _build_app(first_argument: list[str]) -> typer.Typer:
    """Commands are entry points, so the export package adds its own and only one is loaded."""
    app = typer.Typer(
        callback=_program,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    commands = list(entry_points(group="masktrail.commands"))
    for command in [command for command in commands if command.name in first_argument] or commands:
        app.command(command.name)(command.load())
    return app


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"masktrail {version('masktrail')}")
        raise typer.Exit


def _program(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Lasting ids and pixel masks for every object in a video."""
