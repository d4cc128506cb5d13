"""A model is one safetensors file: weights, and metadata that says how to use them."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from silvapoint.errors import SilvapointError
from silvapoint.io.files import atomic_write

FORMAT_VERSION = 1
_KEY = "silvapoint"


def write_model(
    path: Path,
    description: dict[str, Any],
    weights: dict[str, np.ndarray],
    within: Path | None = None,
) -> None:
    """``within`` is as for ``atomic_write``."""
    metadata = {_KEY: json.dumps({"format_version": FORMAT_VERSION} | description)}
    arrays = {name: np.asarray(values, order="C") for name, values in weights.items()}
    with atomic_write(path, within) as scratch:
        scratch.write_bytes(safetensors.numpy.save(arrays, metadata))


@contextmanager
def opened_model(
    path: Path, purpose: str, architectures: Collection[str]
) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
    """Yield the description and the weights. What the block finds amiss in them is damage."""
    if not path.is_file():
        raise SilvapointError(f"There is no model file {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if _KEY not in (file.metadata() or {}):
                raise SilvapointError(f"{path} holds weights, but not those of a Silvapoint model.")
            description = json.loads(file.metadata()[_KEY])
            version, architecture = description["format_version"], description["architecture"]
            if version > FORMAT_VERSION:
                raise SilvapointError(
                    f"{path} is in format {version}, which needs a newer Silvapoint."
                )
            if architecture not in architectures:
                raise SilvapointError(
                    f"{path} is a '{architecture}' model, which is not a {purpose} model, or "
                    "needs a newer Silvapoint."
                )
            yield description, {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except (safetensors.SafetensorError, OSError, LookupError, TypeError, ValueError) as error:
        raise SilvapointError(f"{path} is damaged or not a model file ({error}).") from error
