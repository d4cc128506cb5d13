"""A classifier of patches on top of a point encoder, an image encoder or both."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from silvapoint_models.patches.randla import RandLAEncoder, Scale, layer
from silvapoint_models.patches.resnet import ResNet18

_SOURCE_DROPOUT = 0.2


@dataclass(frozen=True)
class Batch:
    """B patches. What a network does not take is None."""

    features: Tensor | None = None  # (M, 9)
    scales: list[Scale] | None = None
    elevation: Tensor | None = None  # (B, 1)
    images: Tensor | None = None  # (B, 4, H, W)


class PatchNetwork(nn.Module):
    def __init__(self, classes: int, points: bool, elevation: bool, images: bool) -> None:
        super().__init__()
        self.points = RandLAEncoder() if points else None
        self.elevation = nn.Sequential(layer(1, 16), layer(16, 16)) if elevation else None
        self.images = ResNet18() if images else None
        width = 512 * points + 16 * elevation + 512 * images
        self.head: nn.Module = nn.Linear(width, classes)
        if points:
            hidden = layer(width, 64), layer(64, 32), nn.Dropout(0.5)
            self.head = nn.Sequential(*hidden, nn.Linear(32, classes))

    def forward(self, batch: Batch) -> Tensor:
        """Logits (B, classes)."""
        parts = []
        if self.points:
            parts.append(self.points(batch.features, batch.scales))
        if self.images:
            parts.append(self.images(batch.images))
        if self.training and len(parts) == 2:
            # The pretrained image encoder would otherwise leave the other nothing to learn.
            draw = torch.rand_like(parts[0][:, :1])
            parts = [parts[0] * (draw > _SOURCE_DROPOUT), parts[1] * (draw < 1 - _SOURCE_DROPOUT)]
        if self.elevation:
            parts.append(self.elevation(batch.elevation))
        return self.head(torch.cat(parts, dim=1))
