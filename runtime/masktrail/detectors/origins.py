"""The models that need one `masktrail export`, and where the cache keeps what it makes of them."""

import hashlib
import re
from pathlib import Path

from masktrail.errors import InputError
from masktrail.models.cache import cache_folder
from masktrail.models.folder import sha256_of

HUB_PREFIX = "hf:"
CHECKPOINT_SUFFIX = ".safetensors"
CONFIGURATION = "config.json"
PICKLE_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".pkl")

_REPOSITORY = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


def needs_export(name: str) -> bool:
    """A transformers model on the hub or in a folder, or a checkpoint of Mask R-CNN."""
    return (
        name.startswith(HUB_PREFIX)
        or name.lower().endswith(CHECKPOINT_SUFFIX)
        or (Path(name).expanduser() / CONFIGURATION).is_file()
    )


def repository_of(name: str) -> str | None:
    if not name.startswith(HUB_PREFIX):
        return None
    repository = name.removeprefix(HUB_PREFIX)
    if not _REPOSITORY.fullmatch(repository):
        raise InputError(f"a detector on the hub is named hf:ORG/MODEL, got {name!r}")
    return repository


def cached_export(name: str) -> Path:
    """Local files go by their content, so that a retrained model never meets its old export."""
    exports = cache_folder() / "detectors"
    if repository := repository_of(name):
        return exports / "hub" / repository
    path = Path(name).expanduser()
    if not path.exists():
        raise InputError(f"detector file {path} does not exist")
    patterns = ("config.json", "*processor_config.json", f"*{CHECKPOINT_SUFFIX}")
    files = [path] if path.is_file() else [f for p in patterns for f in sorted(path.glob(p))]
    return exports / "local" / hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()
