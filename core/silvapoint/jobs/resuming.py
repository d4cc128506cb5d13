"""Finished steps of a job, which outlive a crash, a cancel or an output that cannot be written."""

import dataclasses
import json
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from silvapoint.io.files import atomic_write

_PACKAGES = ("silvapoint", "silvapoint_models")


def save_step(folder: Path, name: str, **arrays: Any) -> None:
    """Note that a step is done, and what it found. That is on the disk when this returns."""
    with atomic_write(folder / f"{name}.npz") as scratch, scratch.open("wb") as stream:
        np.savez(stream, **arrays)
        stream.flush()
        os.fsync(stream.fileno())


def load_step(folder: Path, name: str) -> dict[str, np.ndarray] | None:
    if not (folder / f"{name}.npz").exists():
        return None
    with np.load(folder / f"{name}.npz") as arrays:
        return dict(arrays)


def _encoded(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """``value`` as JSON values, with its arrays moved into ``arrays``."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays[name := f"array_{len(arrays)}"] = value
        return {"array": name}
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, Path):
        return {"path": str(value)}
    if isinstance(value, list | tuple):
        kind = "list" if isinstance(value, list) else "tuple"
        return {kind: [_encoded(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": [_encoded(item, arrays) for item in value.items()]}
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"class": [type(value).__module__, type(value).__name__, _encoded(fields, arrays)]}
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{type(value).__name__} cannot be saved")


def _decoded(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    if not isinstance(value, dict):
        return value
    [(kind, content)] = value.items()
    if kind == "array":
        return arrays[content]
    if kind == "path":
        return Path(content)
    if kind == "class":
        module, name, fields = content
        found = getattr(import_module(module), name) if module.split(".")[0] in _PACKAGES else None
        if not (isinstance(found, type) and dataclasses.is_dataclass(found)):
            raise TypeError(f"{module}.{name} is no result")
        return found(**_decoded(fields, arrays))
    items = [_decoded(item, arrays) for item in content]
    return {"list": list, "tuple": tuple, "dict": dict}[kind](items)


def save_value(folder: Path, name: str, value: Any) -> None:
    """As ``save_step``, for our dataclasses and containers of them. No pickle is involved.

    Raises ``TypeError`` if ``value`` holds anything else.
    """
    arrays: dict[str, np.ndarray] = {}
    outline = json.dumps(_encoded(value, arrays)).encode()
    save_step(folder, name, outline=np.frombuffer(outline, np.uint8), **arrays)


def load_value(folder: Path, name: str) -> Any:
    """What ``save_value`` saved, or None."""
    arrays = load_step(folder, name)
    return arrays and _decoded(json.loads(arrays["outline"].tobytes()), arrays)
