"""Save and load wood-leaf models."""

from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io.models import opened_model, write_model
from silvapoint_models.voxel_unet import Layout, initial_weights
from silvapoint_models.voxels import FINEST_VOXEL

ARCHITECTURE = "voxel-unet"
_WIDEST, _MOST_BLOCKS, _DEEPEST = 1024, 16, 10


@dataclass(frozen=True)
class Model:
    layout: Layout
    weights: dict[str, np.ndarray]
    provenance: dict[str, Any]  # how it was trained, as JSON values


def save_model(path: Path, model: Model) -> None:
    description = {
        "architecture": ARCHITECTURE,
        "layout": asdict(model.layout),
        "classes": ["leaf", "wood"],
        "inputs": {"fields": ["x", "y", "z"], "unit": "m", "finest_voxel": FINEST_VOXEL},
        "provenance": model.provenance,
    }
    write_model(path, description, model.weights)


def _checked(description: dict[str, Any], weights: dict[str, np.ndarray]) -> Model:
    layout = Layout(**{name: tuple(sizes) for name, sizes in description["layout"].items()})
    blocks = max(layout.encoder + layout.decoder)
    if max(layout.widths) > _WIDEST or blocks > _MOST_BLOCKS or layout.depth > _DEEPEST:
        raise ValueError("its network is implausibly large")
    expected = initial_weights(layout, np.random.default_rng(0))
    for name, like in expected.items():
        found = weights[name]
        if (found.shape, found.dtype) != (like.shape, like.dtype) or not np.isfinite(found).all():
            raise ValueError(f"the weights '{name}' are unusable")
    return Model(layout, weights, description["provenance"])


def load_model(name: str | Path) -> Model:
    """The shipped model ``default``, or the one in the file ``name``."""
    shipped = files("silvapoint_models") / "weights" / "default.safetensors"
    path = Path(str(shipped if name == "default" else name))
    if not path.is_file():
        raise SilvapointError(f"There is no model '{name}'. Give 'default' or a .safetensors file.")
    with opened_model(path, "wood-leaf", [ARCHITECTURE]) as (description, weights):
        return _checked(description, weights)
