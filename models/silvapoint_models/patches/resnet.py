"""ResNet-18 (He et al. 2016) for four bands, with layer names that fit published weights."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

WIDTHS = (64, 128, 256, 512)
# ImageNet's statistics for near infrared (taken to be red's), red, green and blue.
_MEAN, _DEVIATION = (0.485, 0.485, 0.456, 0.406), (0.229, 0.229, 0.224, 0.225)


class _BasicBlock(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        stride = 1 if inputs == width else 2
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2, self.bn2 = nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            narrow = nn.Conv2d(inputs, width, 1, stride, bias=False)
            self.downsample = nn.Sequential(narrow, nn.BatchNorm2d(width))

    def forward(self, x: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())) + self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """Input is (B, 4, H, W) from 0 to 1, and NaN where it is missing."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(4, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_BasicBlock(inputs, width), _BasicBlock(width, width))
            for inputs, width in zip((64, *WIDTHS), WIDTHS, strict=False)
        )

    def load_imagenet(self, weights: Mapping[str, Tensor]) -> None:
        """Take three-band weights; the infrared band starts with those of red."""
        adapted = {name: weights[name] for name in self.state_dict()}
        adapted["conv1.weight"] = weights["conv1.weight"][:, [0, 0, 1, 2]]
        self.load_state_dict(adapted)

    def forward(self, images: Tensor) -> Tensor:
        """Features (B, 512), averaged over the image."""
        mean, deviation = (
            images.new_tensor(values)[:, None, None] for values in (_MEAN, _DEVIATION)
        )
        x = ((images - mean) / deviation).nan_to_num().contiguous(memory_format=torch.channels_last)
        x = nn.functional.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        return self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean(dim=(2, 3))
