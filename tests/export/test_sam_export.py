import numpy as np
import pytest

from masktrail.errors import InputError, MasktrailError
from masktrail.masks.sam.origins import named_folder
from masktrail_export.sam.command import export_named_sam
from masktrail_export.sam.export import VAN
from masktrail_export.sam.parity import compare_with_transformers
from masktrail_export.sam.reference import load_sam


def test_the_shipped_graphs_give_the_masks_of_transformers(demo_frames):
    sam, folder = load_sam("tiny", 256), named_folder("tiny")
    assert compare_with_transformers(sam, folder, demo_frames[:3], VAN) < 0.01

    # The comparison notices a fault as small as memories of the wrong age.
    codes = sam.memory_temporal_positional_encoding.data
    codes[:] = codes[np.arange(len(codes))[::-1].copy()]
    with pytest.raises(MasktrailError, match="differ from transformers"):
        compare_with_transformers(sam, folder, demo_frames[:2], VAN)


def test_a_wrong_call_is_refused_before_any_work(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="base-plus"):
        export_named_sam("base", None, [])
    with pytest.raises(InputError, match="holds other files"):
        export_named_sam("small", tmp_path, [])
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
