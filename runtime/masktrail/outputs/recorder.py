"""All outputs of one source."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

from masktrail.outputs.backlog import Backlog
from masktrail.outputs.behind import WriteBehind
from masktrail.outputs.id_images import IdImageWriter
from masktrail.outputs.jsonl import json_line
from masktrail.outputs.lines import LineWriter
from masktrail.outputs.mot import mot_lines, mots_lines
from masktrail.outputs.recordable import Recordable, frame_rate_of, is_live, pixel_aspect_of
from masktrail.outputs.series import Series
from masktrail.outputs.settings import OutputSettings
from masktrail.outputs.targets import Kind, Targets
from masktrail.outputs.video import VideoWriter
from masktrail.outputs.writer import Writer
from masktrail.result import Result


class Recorder:
    """Opens its outputs at the first result, so a run that fails to start replaces no file.

    A live source's outputs are written in the background. Their failures are raised once, by a
    later `write` or by `close`, and the other outputs go on if the caller does.
    """

    def __init__(
        self, targets: Targets, source: Recordable, settings: OutputSettings | None = None
    ) -> None:
        settings = settings or OutputSettings()
        live = is_live(source)
        self._outputs = {
            kind: Series(
                path,
                partial(_open_writer, kind, source),
                is_folder=kind == "masks",
                roll_every=settings.roll_every,
                overwrite=settings.overwrite or not live,
            )
            for kind, path in targets.items()
        }
        self._backlogs = {
            kind: Backlog(output, settings.backlog * 1e6, keep_images=kind == "video")
            for kind, output in self._outputs.items()
            if live
        }

    @property
    def paths(self) -> Targets:
        """Where each output's latest part lies."""
        return {kind: output.path for kind, output in self._outputs.items()}

    @property
    def skipped(self) -> dict[Kind, int]:
        """How many live results each output has left out."""
        return {kind: backlog.skipped for kind, backlog in self._backlogs.items()}

    def write(self, result: Result) -> None:
        for output in (self._backlogs or self._outputs).values():
            output.write(result)
        for backlog in self._backlogs.values():
            backlog.raise_failure()

    def close(self, timeout: float = 10.0) -> None:
        """Close every output, also when one fails. Live ones get this many seconds in all."""
        with ExitStack() as stack:
            for kind, output in self._outputs.items():
                if backlog := self._backlogs.get(kind):
                    backlog.finish(timeout)
                stack.callback(backlog.wait if backlog else output.close)


def _open_writer(kind: Kind, source: Recordable, path: Path) -> Writer:
    match kind:
        case "mot":
            return LineWriter(path, mot_lines)
        case "mots":
            return LineWriter(path, mots_lines)
        case "jsonl":
            return LineWriter(path, lambda result: [json_line(result, source.name)])
        case "masks":
            return _in_background(IdImageWriter(path), source)
        case "video":
            video = VideoWriter(path, frame_rate_of(source), pixel_aspect_of(source))
            return _in_background(video, source)


def _in_background(writer: Writer, source: Recordable) -> Writer:
    """A live source's outputs have their backlogs' threads."""
    return writer if is_live(source) else WriteBehind(writer)
