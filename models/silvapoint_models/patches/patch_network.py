"""A classifier of patches on top of a point encoder, an image encoder or both."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from silvapoint_models.patches.randla import RandLAEncoder, RandLALevel, shared_mlp
from silvapoint_models.patches.resnet import ResNet18

_SOURCE_DROPOUT = 0.2  # the chance, for each of two encoders, that training hides its features
_ENCODER_WIDTH, _ELEVATION_WIDTH = 512, 16


@dataclass(frozen=True)
class PatchBatch:
    """B patches. What a network does not take is None."""

    features: Tensor | None = None  # (M, 9)
    levels: list[RandLALevel] | None = None
    elevation: Tensor | None = None  # (B, 1)
    images: Tensor | None = None  # (B, 4, H, W)


class PatchNetwork(nn.Module):
    def __init__(self, classes: int, points: bool, elevation: bool, images: bool) -> None:
        super().__init__()
        self.points = RandLAEncoder() if points else None
        self.elevation = (
            nn.Sequential(
                shared_mlp(1, _ELEVATION_WIDTH), shared_mlp(_ELEVATION_WIDTH, _ELEVATION_WIDTH)
            )
            if elevation
            else None
        )
        self.images = ResNet18() if images else None
        encoders = sum([points, images])
        width = encoders * _ENCODER_WIDTH + (_ELEVATION_WIDTH if elevation else 0)
        self.head: nn.Module = nn.Linear(width, classes)
        if points:
            hidden = shared_mlp(width, 64), shared_mlp(64, 32), nn.Dropout(0.5)
            self.head = nn.Sequential(*hidden, nn.Linear(32, classes))

    def forward(self, batch: PatchBatch) -> Tensor:
        """Logits (B, classes)."""
        parts = []
        if self.points:
            parts.append(self.points(batch.features, batch.levels))
        if self.images:
            parts.append(self.images(batch.images))
        if self.training and len(parts) == 2:
            # The pretrained image encoder would otherwise leave the other nothing to learn.
            draw = torch.rand_like(parts[0][:, :1])
            parts = [parts[0] * (draw > _SOURCE_DROPOUT), parts[1] * (draw < 1 - _SOURCE_DROPOUT)]
        if self.elevation:
            parts.append(self.elevation(batch.elevation))
        return self.head(torch.cat(parts, dim=1))
