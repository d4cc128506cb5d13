"""A wood-leaf model in memory."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from silvapoint_models.architectures import PUBLISHED, VOXEL_UNET, Layout


@dataclass(frozen=True, repr=False)
class WoodLeafModel:
    """A network that separates wood from leaves, as ``load_model`` and ``train`` return it.

    Attributes
    ----------
    architecture
        The name of the network, such as "voxel-unet" or "pointnet2".
    layout
        The layer sizes of a voxel U-Net, or the name of a published network.
    weights
        The network's arrays, by name.
    provenance
        How it was trained, as JSON values. "real_clouds" names the scans that it has seen.
    encoder_only
        Whether it is a pretrained encoder, which cannot label points until it is trained.
    """

    layout: Layout | str
    weights: dict[str, np.ndarray]
    provenance: dict[str, Any]
    encoder_only: bool = False

    @property
    def architecture(self) -> str:
        return self.layout if isinstance(self.layout, str) else VOXEL_UNET

    def network(self, device: str) -> Any:
        """A published network as a torch module with these weights."""
        import torch

        network = PUBLISHED[self.architecture].build(self.encoder_only)
        network.load_state_dict({name: torch.tensor(array) for name, array in self.weights.items()})
        return network.to(device)

    def checksum(self) -> str:
        """Stands for the layout and weights in the records of outputs, as a file's would."""
        digest = hashlib.sha256(repr(self.layout).encode())
        for name in sorted(self.weights):
            digest.update(name.encode() + self.weights[name].tobytes())
        return digest.hexdigest()

    def __repr__(self) -> str:
        count = sum(array.size for array in self.weights.values())
        role = " encoder" if self.encoder_only else ""
        return f"<WoodLeafModel: {self.architecture}{role}, {count:,} weights>"
