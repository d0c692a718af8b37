import torch

from masktrail.detectors.detr import GRAPH, network_input
from masktrail.models.store import SHIPPED
from masktrail_export.detr import ReferenceDetr
from masktrail_export.graphs import compare_graph


def test_shipped_graph_matches_transformers(demo_frames):
    image = torch.from_numpy(network_input(demo_frames[0], 256))
    assert compare_graph(ReferenceDetr(), {"image": image}, SHIPPED / "detr", GRAPH) < 1e-3
