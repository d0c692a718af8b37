"""What the association net is trained to lower."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from masktrail_export.association.model import AssociationNet, Logits, by_partner
from masktrail_export.association.recorder import Example

_LINKS = ("pair_tracks", "pair_detections", "track_pairs", "detection_pairs")
_BOX_WEIGHT, _PRESENCE_WEIGHT, _NOVELTY_WEIGHT = 2.0, 0.3, 0.15


def losses(net: AssociationNet, example: Example) -> dict[str, Tensor]:
    """The weighted terms of the loss, by name."""
    batch = {name: torch.from_numpy(array) for name, array in vars(example).items()}
    logits = net.logits(*(batch[name] for name in ("tracks", "detections", "pairs", *_LINKS)))
    true = batch["matches"].nonzero()[:, 0]
    errors = (logits.blend[true].softmax(1) * batch["box_errors"][true]).sum(1)
    return {
        "association": _association_loss(logits, batch, true),
        "box": _BOX_WEIGHT * errors.abs().sum() / max(errors.numel(), 1),
        "presence": _PRESENCE_WEIGHT * _where_asked(logits.presence, batch["presence"]),
        "novelty": _NOVELTY_WEIGHT * _where_asked(logits.novelty, batch["novelty"]),
    }


def _association_loss(logits: Logits, batch: dict[str, Tensor], true: Tensor) -> Tensor:
    """The mean of the forward, backward, consistency and cross losses."""
    by_row, forward = _softmax_loss(
        logits.pairs, logits.leaving, batch["pair_tracks"], batch["track_pairs"], true
    )
    by_column, backward = _softmax_loss(
        logits.pairs, logits.entering, batch["pair_detections"], batch["detection_pairs"], true
    )
    consistency = (by_row.exp() - by_column.exp()).abs().mean()
    cross = -torch.maximum(by_row, by_column)[true].sum() / max(len(true), 1)
    return (forward + backward + consistency + cross) / 4


def _softmax_loss(
    pairs: Tensor, unpaired: Tensor, owners: Tensor, partners: Tensor, true: Tensor
) -> tuple[Tensor, Tensor]:
    """Each pair's log probability among its owner's choices, and the owners' cross entropy."""
    choices = torch.cat([by_partner(pairs[:, None], partners, -1e4)[..., 0], unpaired[:, None]], 1)
    totals = choices.logsumexp(dim=1)
    right = unpaired.index_copy(0, owners[true], pairs[true])
    return pairs - totals[owners], (totals - right).mean()


def _where_asked(logits: Tensor, targets: Tensor) -> Tensor:
    asked = targets >= 0
    total = binary_cross_entropy_with_logits(logits[asked], targets[asked], reduction="sum")
    return total / asked.sum().clamp(min=1)
