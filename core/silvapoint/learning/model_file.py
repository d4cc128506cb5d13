"""A model is one safetensors file: weights, and metadata that says how to use them."""

import json
from dataclasses import asdict, dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from silvapoint.errors import SilvapointError
from silvapoint.io.files import whole_file
from silvapoint_models.voxel_unet import Layout, initial_weights
from silvapoint_models.voxels import FINEST_VOXEL

FORMAT_VERSION = 1
ARCHITECTURE = "voxel-unet"
_KEY = "silvapoint"
_WIDEST, _MOST_BLOCKS, _DEEPEST = 1024, 16, 10


@dataclass(frozen=True)
class Model:
    layout: Layout
    weights: dict[str, np.ndarray]
    provenance: dict[str, Any]  # how it was trained, as JSON values


def save_model(path: Path, model: Model) -> None:
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": ARCHITECTURE,
        "layout": asdict(model.layout),
        "classes": ["leaf", "wood"],
        "inputs": {"fields": ["x", "y", "z"], "unit": "m", "finest_voxel": FINEST_VOXEL},
        "provenance": model.provenance,
    }
    with whole_file(path) as scratch:
        scratch.write_bytes(safetensors.numpy.save(model.weights, {_KEY: json.dumps(description)}))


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
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise SilvapointError(f"{path} holds weights, but not those of a Silvapoint model.")
            description = json.loads(file.metadata()[_KEY])
            version, architecture = description["format_version"], description["architecture"]
            if version > FORMAT_VERSION or architecture != ARCHITECTURE:
                raise SilvapointError(
                    f"{path} is a '{architecture}' model in format {version}, which needs a "
                    "newer Silvapoint."
                )
            return _checked(description, {key: file.get_tensor(key) for key in file.keys()})  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise SilvapointError(f"{path} is damaged or not a model file ({error}).") from error
