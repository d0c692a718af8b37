"""What the association net is trained to lower."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from masktrail_export.association.model import AssociationNet, Logits, by_node
from masktrail_export.association.recorder import Example

_BOX_WEIGHT, _PRESENCE_WEIGHT, _NOVELTY_WEIGHT = 2.0, 0.3, 0.15


def losses(net: AssociationNet, example: Example) -> dict[str, Tensor]:
    """The weighted terms of the loss, by name."""
    batch = {name: torch.from_numpy(array) for name, array in vars(example).items()}
    logits = net.logits(batch["nodes"], batch["pairs"], batch["pair_nodes"], batch["node_pairs"])
    true = batch["matches"].nonzero()[:, 0]
    errors = (logits.blend[true].softmax(1) * batch["box_errors"][true]).sum(1)
    asked, is_track = batch["beliefs"] >= 0, batch["is_track"]
    beliefs = binary_cross_entropy_with_logits(logits.beliefs, batch["beliefs"], reduction="none")
    return {
        "association": _association_loss(logits, batch, true),
        "box": _BOX_WEIGHT * errors.abs().sum() / max(errors.numel(), 1),
        "presence": _PRESENCE_WEIGHT * _mean(beliefs, asked & is_track),
        "novelty": _NOVELTY_WEIGHT * _mean(beliefs, asked & ~is_track),
    }


def _association_loss(logits: Logits, batch: dict[str, Tensor], true: Tensor) -> Tensor:
    """The mean of the forward, backward, consistency and cross losses."""
    pair_nodes, is_track = batch["pair_nodes"], batch["is_track"]
    partners = by_node(logits.pairs[:, None], batch["node_pairs"], -1e4)[..., 0]
    totals = torch.cat([partners, logits.unpaired[None]]).logsumexp(dim=0)
    right = logits.unpaired.index_copy(0, pair_nodes[:, true].ravel(), logits.pairs[true].repeat(2))
    by_row, by_column = logits.pairs - totals[pair_nodes]  # the two softmaxes, as logarithms

    forward, backward = _mean(totals - right, is_track), _mean(totals - right, ~is_track)
    consistency = (by_row.exp() - by_column.exp()).abs().mean()
    cross = -_mean(torch.maximum(by_row, by_column), batch["matches"])
    return torch.stack([forward, backward, consistency, cross]).mean()


def _mean(values: Tensor, counted: Tensor) -> Tensor:
    return (values * counted).sum() / counted.sum().clamp(min=1)
