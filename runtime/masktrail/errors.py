"""Errors whose message is meant for the user."""


class MasktrailError(Exception):
    """A failure with a known cause."""


class InputError(MasktrailError, ValueError):
    """A wrong call, or input that can't be used."""
