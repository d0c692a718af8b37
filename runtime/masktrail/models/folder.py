"""The files of a model folder.

<graph>.onnx          a graph without weights; several may share the folder's checkpoint
<graph>.ranges.json   its INT8 ranges; without them the graph always runs in fp32
weights.safetensors   the checkpoint
weights.json          or where on the Hugging Face hub it is, and its hash
"""

import hashlib
import logging
from pathlib import Path

from pydantic import BaseModel, ValidationError

from masktrail.errors import InputError, MasktrailError
from masktrail.models.cache import cache_folder
from masktrail.telemetry import no_hub_telemetry

WEIGHTS = "weights.safetensors"
MANIFEST = "weights.json"

logger = logging.getLogger(__name__)


class Manifest(BaseModel):
    repository: str
    file: str
    revision: str
    sha256: str


def graph_file(folder: Path, graph: str) -> Path:
    return folder / f"{graph}.onnx"


def ranges_file(folder: Path, graph: str) -> Path:
    return folder / f"{graph}.ranges.json"


def weights_digest(folder: Path) -> str:
    """The checkpoint's SHA-256. With a manifest, the checkpoint itself is not needed."""
    manifest = _read_manifest(folder)
    return manifest.sha256 if manifest else sha256_of(weights_file(folder))


def weights_file(folder: Path) -> Path:
    """The checkpoint: downloaded if the folder has none, checked if it has a manifest."""
    path, manifest = folder / WEIGHTS, _read_manifest(folder)
    if manifest is None:
        if not path.is_file():
            raise InputError(f"model folder {folder} has neither {WEIGHTS} nor {MANIFEST}")
        return path
    if not path.is_file():
        fetched = fetched_file(folder)
        path = fetched if fetched and fetched.is_file() else _download(manifest, path)
    if sha256_of(path) != manifest.sha256:
        raise MasktrailError(
            f"{path.resolve()} is not {manifest.file} of {manifest.repository}: "
            f"its SHA-256 should be {manifest.sha256}. Delete it and try again"
        )
    return path


def fetched_file(folder: Path) -> Path | None:
    """Where `masktrail fetch` keeps the checkpoint of a folder that names one on the hub."""
    manifest = _read_manifest(folder)
    return cache_folder() / "weights" / f"{manifest.sha256}.safetensors" if manifest else None


def _read_manifest(folder: Path) -> Manifest | None:
    path = folder / MANIFEST
    if not path.is_file():
        return None
    try:
        return Manifest.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} must be JSON with {', '.join(Manifest.model_fields)}") from None


def _download(manifest: Manifest, by_hand: Path) -> Path:
    import huggingface_hub as hub  # slow to import, and needed once

    place, revision = (manifest.repository, manifest.file), manifest.revision
    try:
        if isinstance(cached := hub.try_to_load_from_cache(*place, revision=revision), str):
            return Path(cached)
        with no_hub_telemetry():
            # Without a network this fails at once, where the download retries for half a minute.
            hub.get_hf_file_metadata(hub.hf_hub_url(*place, revision=revision))
            logger.info("Downloading the weights of %s (first use only)", manifest.repository)
            return Path(hub.hf_hub_download(*place, revision=revision))
    except Exception as error:  # the hub lets the errors of its HTTP library through
        raise MasktrailError(
            f"can't download {manifest.file} of {manifest.repository} from the Hugging Face hub "
            f"({type(error).__name__}). The first use needs the network, "
            f"the cache of `masktrail fetch`, or a copy of that file at {by_hand}"
        ) from error


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
