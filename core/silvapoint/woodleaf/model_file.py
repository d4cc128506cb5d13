"""Make, save and load wood-leaf models."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.models import opened_model, write_model
from silvapoint_models import DEFAULT_MODEL
from silvapoint_models.architectures import NAMES, PUBLISHED, VOXEL_UNET
from silvapoint_models.geometry.voxels import FINEST_VOXEL
from silvapoint_models.unet.voxel_unet import Layout, initial_weights

_WIDEST, _MOST_BLOCKS, _DEEPEST = 1024, 16, 10


@dataclass(frozen=True)
class WoodLeafModel:
    layout: Layout | str  # of the default network, or the name of a published one
    weights: dict[str, np.ndarray]
    provenance: dict[str, Any]  # how it was trained, as JSON values
    encoder_only: bool = False  # it is pretrained, and cannot label points yet

    @property
    def architecture(self) -> str:
        return self.layout if isinstance(self.layout, str) else VOXEL_UNET

    def network(self, device: str) -> Any:
        """A published network as a torch module with these weights."""
        import torch

        network = PUBLISHED[self.architecture].build(self.encoder_only)
        network.load_state_dict({name: torch.tensor(own) for name, own in self.weights.items()})
        return network.to(device)


def new_model(layout: Layout | str, seed: int = 0, encoder_only: bool = False) -> WoodLeafModel:
    """A model with random weights."""
    layout = Layout() if layout == VOXEL_UNET else layout
    if isinstance(layout, Layout):
        return WoodLeafModel(
            layout, initial_weights(layout, np.random.default_rng(seed)), {}, encoder_only
        )
    import torch

    torch.manual_seed(seed)
    state = PUBLISHED[layout].build(encoder_only).state_dict()
    return WoodLeafModel(
        layout, {name: own.numpy() for name, own in state.items()}, {}, encoder_only
    )


def with_new_head(pretrained: WoodLeafModel, seed: int) -> WoodLeafModel:
    """A model for labelling, with the encoder of ``pretrained``."""
    weights = new_model(pretrained.layout, seed).weights
    kept = {n: own for n, own in pretrained.weights.items() if n in weights and "head" not in n}
    return WoodLeafModel(pretrained.layout, weights | kept, pretrained.provenance)


def save_model(path: Path, model: WoodLeafModel) -> None:
    description = {
        "architecture": model.architecture,
        "layout": asdict(model.layout) if isinstance(model.layout, Layout) else {},
        "classes": [] if model.encoder_only else ["leaf", "wood"],
        "inputs": {"fields": ["x", "y", "z"], "unit": "m", "finest_voxel": FINEST_VOXEL},
        "provenance": model.provenance,
    }
    write_model(path, description, model.weights)


def _checked(description: dict[str, Any], weights: dict[str, np.ndarray]) -> WoodLeafModel:
    layout, encoder_only = description["architecture"], not description["classes"]
    if layout == VOXEL_UNET:
        saved = description["layout"]
        widths, encoder, decoder = (tuple(saved[name]) for name in ("widths", "encoder", "decoder"))
        layout = Layout(widths, encoder, decoder, bool(saved.get("normalised")))
        blocks = max(layout.encoder + layout.decoder)
        if max(layout.widths) > _WIDEST or blocks > _MOST_BLOCKS or layout.depth > _DEEPEST:
            raise ValueError("its network is implausibly large")
    expected = new_model(layout, encoder_only=encoder_only).weights
    for name, like in expected.items():
        found = weights[name]
        if (found.shape, found.dtype) != (like.shape, like.dtype) or not np.isfinite(found).all():
            raise ValueError(f"the weights '{name}' are unusable")
    return WoodLeafModel(
        layout, {name: weights[name] for name in expected}, description["provenance"], encoder_only
    )


def load_model(name: str | Path, encoder_will_do: bool = False) -> WoodLeafModel:
    """The shipped model ``default``, or the one in the file ``name``."""
    path = DEFAULT_MODEL if name == "default" else Path(name)
    if not path.is_file():
        raise SilvapointError(f"There is no model '{name}'. Give 'default' or a .safetensors file.")
    with opened_model(path, "wood-leaf", NAMES) as (description, weights):
        model = _checked(description, weights)
    if model.encoder_only and not encoder_will_do:
        raise SilvapointError(
            f"{path} is a pretrained encoder, which labels nothing. Train from it first."
        )
    return model
