"""Errors whose message is meant for the user."""

from collections.abc import Iterable
from difflib import get_close_matches


class MasktrailError(Exception):
    """A failure with a known cause."""


class InputError(MasktrailError, ValueError):
    """A wrong call, or input that can't be used."""


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown word, or nothing if no choice is close."""
    close = get_close_matches(word.lower(), list(choices), n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
