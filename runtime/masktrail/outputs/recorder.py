"""All outputs of one source."""

from contextlib import ExitStack, closing
from pathlib import Path

from masktrail.errors import InputError
from masktrail.outputs.id_images import IdImageWriter
from masktrail.outputs.jsonl import json_line
from masktrail.outputs.mot import mot_lines, mots_lines
from masktrail.outputs.targets import Kind, Targets
from masktrail.outputs.video import VideoWriter
from masktrail.outputs.writer import LineWriter, Writer
from masktrail.result import Result
from masktrail.sources.source import Source


class Recorder:
    """Opens its outputs at the first result, so a run that fails to start replaces no file."""

    def __init__(self, targets: Targets, source: Source) -> None:
        self._targets = targets
        self._source = source
        self._writers: list[Writer] = []
        self._open_writers = ExitStack()

    def write(self, result: Result) -> None:
        if not self._writers:
            self._writers = [
                self._open_writers.enter_context(closing(self._open(kind, path)))
                for kind, path in self._targets.items()
            ]
        for writer in self._writers:
            writer.write(result)

    def close(self) -> None:
        self._open_writers.close()

    def _open(self, kind: Kind, path: Path) -> Writer:
        source = self._source
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            match kind:
                case "mot":
                    return LineWriter(path, mot_lines)
                case "mots":
                    return LineWriter(path, mots_lines)
                case "jsonl":
                    return LineWriter(path, lambda result: [json_line(result, source.name)])
                case "masks":
                    return IdImageWriter(path)
                case "video":
                    assert source.size is not None
                    return VideoWriter(path, source.size, source.frame_rate)
        except OSError as error:
            raise InputError(f"can't write {path}: {error.strerror}") from None
