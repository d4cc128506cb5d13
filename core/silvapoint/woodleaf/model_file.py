"""Make, save and load wood-leaf models."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import PathLike
from silvapoint.io.models import opened_model, write_model
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint_models import DEFAULT_MODEL
from silvapoint_models.architectures import NAMES, PUBLISHED, VOXEL_UNET, Layout
from silvapoint_models.geometry.voxels import FINEST_VOXEL
from silvapoint_models.unet.voxel_unet import initial_weights

# Limits on what a file may ask for, so that a damaged one cannot exhaust the memory.
_WIDEST, _MOST_BLOCKS, _DEEPEST = 1024, 16, 10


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
        layout, {name: tensor.numpy() for name, tensor in state.items()}, {}, encoder_only
    )


def with_new_head(pretrained: WoodLeafModel, seed: int) -> WoodLeafModel:
    """A model for labelling, with the encoder of ``pretrained``."""
    weights = new_model(pretrained.layout, seed).weights
    kept = {
        name: array
        for name, array in pretrained.weights.items()
        if name in weights and "head" not in name
    }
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


def load_model(name: PathLike = "default", *, allow_encoder: bool = False) -> WoodLeafModel:
    """Load a wood-leaf model. Model files hold only numbers and text, and cannot run code.

    Parameters
    ----------
    name
        The path of a .safetensors file that ``train`` wrote, or "default" for the shipped model.
    allow_encoder
        Also accept an encoder that ``pretrain`` wrote, which cannot label points.

    Returns
    -------
    WoodLeafModel

    Raises
    ------
    SilvapointError
        If the file is missing or damaged, holds another kind of model, or needs a newer Silvapoint.
    """
    path = DEFAULT_MODEL if name == "default" else Path(name)
    if not path.is_file():
        raise SilvapointError(f"There is no model '{name}'. Give 'default' or a .safetensors file.")
    with opened_model(path, "wood-leaf", NAMES) as (description, weights):
        model = _checked(description, weights)
    if model.encoder_only and not allow_encoder:
        raise SilvapointError(
            f"{path} is a pretrained encoder, which labels nothing. Train from it first."
        )
    return model
