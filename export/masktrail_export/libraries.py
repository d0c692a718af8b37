"""Say what to install before an import fails."""

from importlib.util import find_spec

from masktrail.errors import MasktrailError


def check_libraries(*names: str) -> None:
    if missing := [name for name in names if not find_spec(name)]:
        raise MasktrailError(f'{missing[0]} is missing: pip install ".[export]" in the checkout')
