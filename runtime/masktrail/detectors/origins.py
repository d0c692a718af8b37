"""The models that need one `masktrail export`, and where the cache keeps what it makes of them."""

import hashlib
import os
import re
import shlex
from pathlib import Path

from masktrail.errors import InputError
from masktrail.models.cache import cache_folder
from masktrail.models.folder import sha256_of

HUB_PREFIX = "hf:"
CHECKPOINT_SUFFIX = ".safetensors"
CONFIGURATION = "config.json"
SHIPPED_NAMES = ("detr", "hf:facebook/detr-resnet-50")

_REPOSITORY = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)


def path_of(name: str) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111, since Path's own raises on ~nobody


def needs_export(name: str) -> bool:
    """A transformers model on the hub or in a folder, or a checkpoint of Mask R-CNN."""
    if name.startswith(HUB_PREFIX) or name.lower().endswith(CHECKPOINT_SUFFIX):
        return True
    return (path_of(name) / CONFIGURATION).is_file()


def refuse_pickle(name: str) -> None:
    if name.lower().endswith((".pt", ".pth", ".bin", ".ckpt", ".pkl")):
        raise InputError(
            f"detector {name} is a PyTorch file, which could run code when loaded. "
            f"For YOLO, name what `yolo export model={shlex.quote(name)} format=onnx` makes; "
            "for Mask R-CNN, save it as safetensors, as docs/detectors.md shows"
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
    path = path_of(name)
    if not path.exists():
        raise InputError(f"detector file {path} does not exist")
    patterns = (CONFIGURATION, "*processor_config.json", f"*{CHECKPOINT_SUFFIX}")
    files = [path] if path.is_file() else [f for p in patterns for f in sorted(path.glob(p))]
    return exports / "local" / hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()
