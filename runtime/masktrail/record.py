"""The form in which each part hands over its state."""

from typing import Any

# Values are arrays, numbers, strings, None, lists of strings, or records. Keys hold no slash.
Record = dict[str, Any]
