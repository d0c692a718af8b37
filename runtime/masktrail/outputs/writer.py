"""What every output offers."""

from pathlib import Path
from typing import Protocol

from masktrail.result import Result

STANDARD_OUTPUT = Path("-")


class Writer(Protocol):
    def accepts(self, result: Result) -> bool:
        """Whether this result can follow the earlier ones, or needs a new file."""
        return True

    def write(self, result: Result) -> None: ...

    def close(self) -> None:
        """Leave a valid output that holds every result written."""
