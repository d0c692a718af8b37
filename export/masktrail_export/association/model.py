"""The deep association net.

The pair tensor is sparse: it holds the pairs that passed the gate. Frames are batched by
putting their tracks, detections and pairs one after another.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from masktrail.tracking.features import (
    BLENDED_BOXES,
    DETECTION_FEATURES,
    PAIR_FEATURES,
    TRACK_FEATURES,
)

WIDTH, CONTEXT = 48, 24


class Logits(NamedTuple):
    pairs: Tensor  # (P,)
    leaving: Tensor  # (T,), the extra column: the track has no detection
    entering: Tensor  # (D,), the extra row: the detection has no track
    blend: Tensor  # (P, BLENDED_BOXES, 4)
    presence: Tensor  # (T,)
    novelty: Tensor  # (D,)


def by_partner(values: Tensor, partners: Tensor, padding: float) -> Tensor:
    """(P, C) values of pairs as (owners, partners, C), by a table of `NetInputs`."""
    padded = nn.functional.pad(values, (0, 0, 1, 0), value=padding)
    return padded.index_select(0, partners.flatten()).unflatten(0, partners.shape)  # type: ignore[no-any-return,no-untyped-call]


def _layer(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


class Rivalry(nn.Module):
    """Lets each pair see the other pairs of its row and of its column."""

    def __init__(self) -> None:
        super().__init__()
        self.claims = _layer(WIDTH, CONTEXT)
        self.track = _layer(WIDTH + CONTEXT, WIDTH)
        self.detection = _layer(WIDTH + CONTEXT, WIDTH)
        self.own = nn.Linear(WIDTH, WIDTH)
        self.from_track = nn.Linear(WIDTH, WIDTH, bias=False)
        self.from_detection = nn.Linear(WIDTH, WIDTH, bias=False)
        self.compress = nn.Linear(WIDTH, WIDTH)

    def forward(
        self, tracks: Tensor, detections: Tensor, pairs: Tensor, links: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor, Tensor]:
        pair_tracks, pair_detections, track_pairs, detection_pairs = links
        claims = self.claims(pairs)
        row = by_partner(claims, track_pairs, 0).amax(dim=1)
        column = by_partner(claims, detection_pairs, 0).amax(dim=1)
        tracks = tracks + self.track(torch.cat([tracks, row], dim=1))
        detections = detections + self.detection(torch.cat([detections, column], dim=1))
        mixed = (
            self.own(pairs)
            + self.from_track(tracks).index_select(0, pair_tracks)
            + self.from_detection(detections).index_select(0, pair_detections)
        )
        return tracks, detections, pairs + self.compress(mixed.relu())


class AssociationNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.track = nn.Sequential(_layer(TRACK_FEATURES, WIDTH), nn.Linear(WIDTH, WIDTH))
        self.detection = nn.Sequential(_layer(DETECTION_FEATURES, WIDTH), nn.Linear(WIDTH, WIDTH))
        self.pair = nn.Linear(PAIR_FEATURES, WIDTH)
        self.compress = nn.Sequential(nn.ReLU(), _layer(WIDTH, WIDTH))
        self.rounds = nn.ModuleList([Rivalry(), Rivalry()])
        self.pair_head = nn.Linear(WIDTH, 1 + BLENDED_BOXES * 4)
        self.track_head = nn.Linear(WIDTH, 2)
        self.detection_head = nn.Linear(WIDTH, 2)

    def logits(self, tracks: Tensor, detections: Tensor, pairs: Tensor, *links: Tensor) -> Logits:
        """The arguments are the fields of `NetInputs`, in order."""
        tracks, detections = self.track(tracks), self.detection(detections)
        pairs = self.compress(
            self.pair(pairs)
            + tracks.index_select(0, links[0])
            + detections.index_select(0, links[1])
        )
        for rivalry in self.rounds:
            tracks, detections, pairs = rivalry(tracks, detections, pairs, links)
        pairs = self.pair_head(pairs)
        tracks, detections = self.track_head(tracks), self.detection_head(detections)
        blend = pairs[:, 1:].unflatten(1, (BLENDED_BOXES, 4))  # type: ignore[no-untyped-call]
        return Logits(
            pairs[:, 0], tracks[:, 0], detections[:, 0], blend, tracks[:, 1], detections[:, 1]
        )

    def forward(
        self,
        tracks: Tensor,
        detections: Tensor,
        pairs: Tensor,
        pair_tracks: Tensor,
        pair_detections: Tensor,
        track_pairs: Tensor,
        detection_pairs: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Gains, blend weights, presence and novelty.

        A pair's gain is its log odds against leaving, by the row softmax, plus those against
        entering, by the column softmax. The softmaxes' denominators cancel in the odds.
        """
        links = pair_tracks, pair_detections, track_pairs, detection_pairs
        logits = self.logits(tracks, detections, pairs, *links)
        gains = (
            2 * logits.pairs
            - logits.leaving.index_select(0, pair_tracks)
            - logits.entering.index_select(0, pair_detections)
        )
        return gains, logits.blend.softmax(1), logits.presence.sigmoid(), logits.novelty.sigmoid()
