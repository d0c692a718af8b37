"""The deep association net.

Tracks and detections are nodes, which pass through the same layers. The pair tensor is sparse:
it holds the pairs that passed the gate. Frames are batched by putting their nodes and pairs one
after another.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from masktrail.tracking.features import BLENDED_BOXES, NODE_FEATURES, PAIR_FEATURES

WIDTH, CONTEXT = 48, 32


class Logits(NamedTuple):
    pairs: Tensor  # (P,)
    unpaired: Tensor  # (N,), the extra column and row: a track leaves, a detection enters
    blend: Tensor  # (P, BLENDED_BOXES, 4)
    beliefs: Tensor  # (N,), a track's presence and a detection's novelty


def gather(values: Tensor, indices: Tensor) -> Tensor:
    """values[indices], in the form that is quickest to export and to train."""
    if torch.compiler.is_exporting():
        return embedding(indices, values)
    return values.index_select(0, indices.flatten()).view(*indices.shape, *values.shape[1:])


def by_node(values: Tensor, node_pairs: Tensor, padding: float) -> Tensor:
    """(P, C) values of pairs as (partners, N, C)."""
    return gather(pad(values, (0, 0, 1, 0), value=padding), node_pairs)


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


class Rivalry(nn.Module):
    """Lets each pair see the other pairs of its row and of its column."""

    def __init__(self) -> None:
        super().__init__()
        self.claims = _layer(WIDTH, CONTEXT)
        self.node = _layer(WIDTH + CONTEXT, WIDTH)
        self.from_pair = nn.Linear(WIDTH, WIDTH)
        self.from_node = nn.Linear(WIDTH, WIDTH, bias=False)
        self.compress = nn.Linear(WIDTH, WIDTH)

    def forward(
        self, nodes: Tensor, pairs: Tensor, pair_nodes: Tensor, node_pairs: Tensor
    ) -> tuple[Tensor, Tensor]:
        strongest = by_node(self.claims(pairs), node_pairs, 0).amax(dim=0)
        nodes = nodes + self.node(torch.cat([nodes, strongest], dim=1))
        mixed = self.from_pair(pairs) + gather(self.from_node(nodes), pair_nodes).sum(dim=0)
        return nodes, pairs + self.compress(mixed.relu())


class AssociationNet(nn.Module):
    """The arguments of `logits` and `forward` are the fields of `NetInputs`."""

    def __init__(self) -> None:
        super().__init__()
        self.node = nn.Sequential(_layer(NODE_FEATURES, 64), nn.Linear(64, WIDTH))
        self.pair = nn.Linear(PAIR_FEATURES, WIDTH)
        self.compress = nn.Sequential(nn.ReLU(), _layer(WIDTH, WIDTH))
        self.rounds = nn.ModuleList([Rivalry(), Rivalry()])
        self.affinity = nn.Linear(WIDTH, 1)
        self.unpaired = nn.Linear(WIDTH, 1)
        self.blend = nn.Linear(WIDTH, BLENDED_BOXES * 4)
        self.belief = nn.Linear(WIDTH, 1)

    def logits(
        self, nodes: Tensor, pairs: Tensor, pair_nodes: Tensor, node_pairs: Tensor
    ) -> Logits:
        nodes = self.node(nodes)
        pairs = self.compress(self.pair(pairs) + gather(nodes, pair_nodes).sum(dim=0))
        for rivalry in self.rounds:
            nodes, pairs = rivalry(nodes, pairs, pair_nodes, node_pairs)
        return Logits(
            self.affinity(pairs).squeeze(1),
            self.unpaired(nodes).squeeze(1),
            self.blend(pairs).view(-1, BLENDED_BOXES, 4),
            self.belief(nodes).squeeze(1),
        )

    def forward(
        self, nodes: Tensor, pairs: Tensor, pair_nodes: Tensor, node_pairs: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Gains, blend weights and beliefs.

        A pair's gain is its log odds against leaving, by the row softmax, plus those against
        entering, by the column softmax. The softmaxes' denominators cancel in the odds.
        """
        logits = self.logits(nodes, pairs, pair_nodes, node_pairs)
        gains = 2 * logits.pairs - gather(logits.unpaired[:, None], pair_nodes).sum(dim=(0, 2))
        return gains, logits.blend.softmax(1), logits.beliefs.sigmoid()
