"""The cache of converted models and engines. Past its limit, the longest unused go."""

import hashlib
import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from masktrail.atomic import write_atomically
from masktrail.errors import MasktrailError

LIMIT = 2 << 30  # bytes

# The folder may hold others' files.
_ENTRY = re.compile(r"(.+)-[0-9a-f]{24}\.(onnx|engine|cuda|trial)")
_CHECKSUM = hashlib.sha256().digest_size

Loaded = TypeVar("Loaded")

logger = logging.getLogger(__name__)


class StaleEntryError(MasktrailError):
    """An entry is whole, and yet its library refuses it."""


def cache_folder() -> Path:
    if chosen := os.environ.get("MASKTRAIL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "masktrail"


def entry_path(name: str, suffix: str, *key: str | Path) -> Path:
    """The key is all that the entry depends on; of a file, its content counts."""
    digest = hashlib.sha256()
    for part in key:
        digest.update(part.read_bytes() if isinstance(part, Path) else part.encode() + b"\0")
    return cache_folder() / f"{name}-{digest.hexdigest()[:24]}{suffix}"


def name_of(path: Path) -> str:
    """The name of an entry without its key, or the stem of any other file."""
    entry = _ENTRY.fullmatch(path.name)
    return entry[1] if entry else path.stem


def entries() -> dict[Path, int]:
    """Each entry and its size, the last used first."""
    found = {}
    for path in cache_folder().glob("*"):
        if _ENTRY.fullmatch(path.name):
            with suppress(FileNotFoundError):  # another process is making room
                found[path] = path.stat()
    newest = sorted(found, key=lambda path: -found[path].st_mtime_ns)
    return {path: found[path].st_size for path in newest}


def mark_used(path: Path) -> None:
    with suppress(OSError):  # a read-only cache still serves
        os.utime(path)


def store(path: Path, content: bytes) -> None:
    with _writing(path.parent):
        write_atomically(path, content)
    total = 0
    for entry, size in entries().items():
        total += size
        if total > LIMIT and entry != path:
            with suppress(OSError):
                entry.unlink()


def load_or_make(path: Path, load: Callable[[bytes], Loaded], make: Callable[[], bytes]) -> Loaded:
    """For entries that are slow to make, and that their library can't be trusted to check.

    One that is missing or damaged, or that `load` refuses as stale, is made again.
    Processes take turns at that: builders that share a GPU spoil each other's timings.
    """
    seen = _read_checked(path)
    if seen:
        with suppress(StaleEntryError):
            return load(seen)
    with _turn(path.parent):
        content = _read_checked(path)
        if not content or content == seen:
            content = make()
            store(path, hashlib.sha256(content).digest() + content)
    return load(content)


def _read_checked(path: Path) -> bytes | None:
    try:
        with path.open("rb") as file:
            checksum, content = file.read(_CHECKSUM), file.read()
    except OSError:
        return None
    mark_used(path)
    return content if hashlib.sha256(content).digest() == checksum else None


@contextmanager
def _turn(folder: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(folder / "build.lock")
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            logger.info("Waiting for another engine to be built")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MasktrailError(
            f"can't write to the model cache {folder}: {error.strerror}. "
            "Set MASKTRAIL_CACHE to a writable folder"
        ) from None
