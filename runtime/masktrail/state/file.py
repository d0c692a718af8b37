"""The state file: safetensors for the arrays, with JSON for the rest. docs/state.md has more."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from masktrail.arrays import Array
from masktrail.atomic import write_atomically
from masktrail.errors import InputError, MasktrailError
from masktrail.record import Record
from masktrail.state.migration import MIGRATIONS

FORMAT = "masktrail-state"
VERSION = len(MIGRATIONS) + 1


def write_state(path: Path, record: Record) -> None:
    arrays: dict[str, Array] = {}
    tree = json.dumps(_without_arrays(record, arrays, ""))
    metadata = {"format": FORMAT, "version": str(VERSION), "tree": tree}
    content = safetensors.numpy.save(arrays, metadata | {"sha256": _digest(tree, arrays)})
    try:
        write_atomically(path.resolve(), content)
    except OSError as error:
        raise MasktrailError(f"can't write the state file {path}: {error.strerror}") from None


@contextmanager
def reading_state(path: Path) -> Iterator[Record]:
    """The file's record. Whatever is refused while it is in use is said of the file."""
    record = _read(path)
    try:
        yield record
    except InputError as error:
        raise InputError(f"can't use the state file {path}: {error}") from None


def _read(path: Path) -> Record:
    if not path.is_file():
        raise InputError(f"the state file {path} {'is no file' if path.exists() else 'is missing'}")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            _check_format(path, metadata)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError:
        raise InputError(f"{path} is cut short or damaged, or is no state file") from None
    except OSError as error:
        raise InputError(f"can't read the state file {path}: {error.strerror or error}") from None
    tree = metadata.get("tree", "")
    if metadata.get("sha256") != _digest(tree, arrays):
        raise InputError(f"the state file {path} is damaged: its checksum does not match")
    record: Record = json.loads(tree)
    for name, array in arrays.items():
        *branches, leaf = name.split("/")
        branch = record
        for key in branches:
            branch = branch[key]
        branch[leaf] = array
    for migrate in MIGRATIONS[int(metadata["version"]) - 1 :]:
        migrate(record)
    return record


def _check_format(path: Path, metadata: Mapping[str, str]) -> None:
    if metadata.get("format") != FORMAT:
        raise InputError(f"{path} is no masktrail state file")
    if metadata.get("version") not in [str(number + 1) for number in range(VERSION)]:
        raise InputError(
            f"the state file {path} has format version {metadata.get('version')}, "
            f"and this masktrail reads up to version {VERSION}: upgrade masktrail"
        )


def _without_arrays(record: Record, arrays: dict[str, Array], prefix: str) -> Record:
    """Move the arrays of a record into `arrays`, named by their paths."""
    rest: Record = {}
    for key, value in record.items():
        if isinstance(value, np.ndarray):
            arrays[prefix + key] = np.asarray(value, order="C")
        elif isinstance(value, dict):
            rest[key] = _without_arrays(value, arrays, f"{prefix}{key}/")
        else:
            rest[key] = value.item() if isinstance(value, np.generic) else value
    return rest


def _digest(tree: str, arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(tree.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.tobytes())
    return digest.hexdigest()
