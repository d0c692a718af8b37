"""All outputs of one source."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from av import FFmpegError

from masktrail.errors import InputError, MasktrailError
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
        self._writers: dict[Path, Writer] = {}

    def write(self, result: Result) -> None:
        if not self._writers:
            for kind, path in self._targets.items():
                with _naming_failures(path, InputError):
                    self._writers[path] = self._open(kind, path)
        for path, writer in self._writers.items():
            with _naming_failures(path):
                writer.write(result)

    def close(self) -> None:
        """Close every output, also when one of them fails."""
        with ExitStack() as stack:
            for path, writer in self._writers.items():
                stack.callback(_close, path, writer)

    def _open(self, kind: Kind, path: Path) -> Writer:
        source = self._source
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


def _close(path: Path, writer: Writer) -> None:
    with _naming_failures(path):
        writer.close()


@contextmanager
def _naming_failures(path: Path, kind: type[MasktrailError] = MasktrailError) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has had enough, as with `| head`; that needs no message
    except (OSError, FFmpegError) as error:
        raise kind(f"can't write {path}: {error.strerror or error}") from None
