"""From a complete fp32 model to the form that a back end wants."""

from collections.abc import Callable

from onnx import ModelProto

from masktrail.backends.base import Form
from masktrail.backends.onnx_runtime import optimised
from masktrail.models.half import halve
from masktrail.models.qdq import add_qdq
from masktrail.models.quantise import Ranges, quantise


def in_form(model: ModelProto, form: Form, ranges: Callable[[], Ranges]) -> bytes:
    """The model is used up. `ranges` is called only if the form needs them."""
    if form == "integer":
        quantise(model, ranges())
        return optimised(model.SerializeToString())
    if form in ("qdq", "emulated-qdq"):
        add_qdq(model, ranges())
    if form in ("emulated-half", "emulated-qdq"):
        halve(model, emulate=True)
    return bytes(model.SerializeToString())
