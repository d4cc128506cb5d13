"""Keep a network's training between epochs, without pickles."""

import json
from collections import defaultdict
from pathlib import Path

import safetensors.torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from silvapoint.io.files import atomic_write, reading

Losses = list[tuple[float, float]]


def save_checkpoint(
    path: Path,
    module: nn.Module,
    optimiser: Optimizer,
    schedule: LRScheduler,
    losses: Losses,
    best: dict[str, Tensor],
) -> None:
    state = optimiser.state_dict()
    parts = {"latest": module.state_dict(), "best": best, **state["state"]}
    tensors = {
        f"{part}/{name}": values.cpu().clone().contiguous()
        for part, part_tensors in parts.items()
        for name, values in part_tensors.items()
    }
    metadata = {
        "losses": losses,
        "groups": state["param_groups"],
        "schedule": schedule.state_dict(),
    }
    with atomic_write(path) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, {"training": json.dumps(metadata)}))


def load_checkpoint(
    path: Path | None, module: nn.Module, optimiser: Optimizer, schedule: LRScheduler
) -> tuple[Losses, dict[str, Tensor]]:
    """Restore what was saved, if anything. Returns the losses so far and the best weights."""
    if path is None or not path.exists():
        return [], {}
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with reading(path), safetensors.safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118
            part, name = key.split("/")
            parts[part][name] = file.get_tensor(key)
        metadata = json.loads(file.metadata()["training"])
        module.load_state_dict(parts.pop("latest"))
        best = parts.pop("best")
        moments = {int(number): tensors for number, tensors in parts.items()}
        optimiser.load_state_dict({"state": moments, "param_groups": metadata["groups"]})
        schedule.load_state_dict(metadata["schedule"])
    return [tuple(pair) for pair in metadata["losses"]], best
