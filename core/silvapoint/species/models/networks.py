"""Train and run the patch networks: PureForest's baselines, and one for lidar and images."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.optim import lr_scheduler

from silvapoint.progress import Progress
from silvapoint.species.features.network_inputs import HIGHEST_GROUND, SCALE, NetworkInput
from silvapoint.species.models.checkpoints import load_checkpoint, save_checkpoint
from silvapoint.species.models.imagenet import imagenet_weights
from silvapoint.species.models.methods import Method, Recipe
from silvapoint_models.patches.patch_network import Batch, PatchNetwork
from silvapoint_models.patches.randla import scales_of

Loader = Callable[[], NetworkInput]
POINT_RATE, IMAGE_RATES = 0.003934, (0.00005, 0.001)
_POINTS_AT_ONCE = 100_000  # when predicting


def _augmented(patch: NetworkInput, rng: np.random.Generator) -> NetworkInput:
    flips = rng.choice([-1, 1], 2)
    image = patch.image[:, :: flips[1], :: flips[0]] if patch.image.size else patch.image
    if not patch.xyz.size:
        return NetworkInput(patch.xyz, patch.features, patch.elevation, image)
    order = rng.permutation(len(patch.xyz))
    shift = rng.uniform(-0.05, 0.05, patch.xyz.shape) + np.r_[rng.uniform(-1, 1, 2), 0]
    xyz = patch.xyz[order] * np.r_[flips, 1] * rng.uniform(0.8, 1.25) + shift / SCALE
    elevation = patch.elevation + rng.uniform(-100, 100) / HIGHEST_GROUND
    return NetworkInput(xyz.astype(np.float32), patch.features[order], elevation, image)


@dataclass(frozen=True)
class Network:
    method: Method
    module: PatchNetwork
    image_side: int  # pixels
    device: str

    @staticmethod
    def new(method: Method, classes: int, image_side: int, device: str) -> Network:
        module = PatchNetwork(classes, bool(method.lidar), method.elevation, method.images)
        return Network(method, module.to(device), image_side, device)

    def weights(self) -> dict[str, np.ndarray]:
        return {name: own.numpy(force=True) for name, own in self.module.state_dict().items()}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        try:
            self.module.load_state_dict({name: torch.tensor(own) for name, own in weights.items()})
        except RuntimeError as error:
            raise ValueError("its weights do not fit its network") from error

    def batch(self, patches: Sequence[NetworkInput]) -> Batch:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values.astype(np.float32)).to(self.device)

        images = None
        if self.method.images:
            size = (self.image_side, self.image_side)
            resized = (nn.functional.interpolate(tensor(p.image)[None], size) for p in patches)
            images = torch.cat(list(resized))
        if not self.method.lidar:
            return Batch(images=images)
        return Batch(
            tensor(np.concatenate([patch.features for patch in patches])),
            scales_of([patch.xyz for patch in patches], self.device),
            tensor(np.array([patch.elevation for patch in patches])),
            images,
        )

    def scores(self, loaders: Sequence[Loader]) -> np.ndarray:
        """Logits (N, K)."""
        self.module.eval()
        logits, waiting = [], []
        with torch.inference_mode():
            for left, load in zip(range(len(loaders) - 1, -1, -1), loaders, strict=True):
                waiting.append(load())
                if not left or sum(max(len(own.xyz), 3000) for own in waiting) >= _POINTS_AT_ONCE:
                    logits.append(self.module(self.batch(waiting)).numpy(force=True))
                    waiting = []
        return np.concatenate(logits).astype(float)


def _optimiser(network: Network, steps: int) -> tuple[torch.optim.Adam, lr_scheduler.LRScheduler]:
    """The paper's recipes. Beside a point encoder, the pretrained one learns slowly."""
    module = network.module
    pretrained = set(module.images.parameters()) if module.images else set()
    if not network.method.lidar:
        optimiser = torch.optim.Adam(module.parameters(), IMAGE_RATES[0])
        cycle = lr_scheduler.CyclicLR(optimiser, *IMAGE_RATES, 4 * steps, cycle_momentum=False)
        return optimiser, cycle
    groups: list[dict[str, Any]] = [
        {"params": [own for own in module.parameters() if own not in pretrained]},
        {"params": [own for own in module.parameters() if own in pretrained], "lr": 0.0002},
    ]
    optimiser = torch.optim.Adam(groups, POINT_RATE)
    return optimiser, lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=20, cooldown=5)


def _batches(
    network: Network, loaders: Sequence[Loader], parts: list[np.ndarray], rng: np.random.Generator
) -> Iterator[Batch]:
    """Augmented batches, each prepared while the one before it is trained on."""

    def prepare(rows: np.ndarray) -> Batch:
        return network.batch([_augmented(loaders[row](), rng) for row in rows])

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(prepare, parts[0])
        for rows in parts[1:]:
            ready, coming = coming.result(), pool.submit(prepare, rows)
            yield ready
        yield coming.result()


def train_network(
    network: Network,
    training: tuple[Sequence[Loader], np.ndarray],
    validation: tuple[Sequence[Loader], np.ndarray],
    recipe: Recipe,
    progress: Progress,
) -> list[tuple[float, float]]:
    """Leave ``network`` at its lowest validation loss. Returns each epoch's two losses."""
    (loaders, labels), module = training, network.module
    if module.images:
        module.images.load_imagenet(safetensors.torch.load_file(imagenet_weights(recipe.imagenet)))
    steps = max(len(labels) // (10 if network.method.lidar else 32), 1)
    # The paper adds up three batches, and averages batch statistics over a hundred. A small set
    # would then hardly be trained, and keep the statistics of its first epochs.
    together = 3 if network.method.lidar and steps >= 300 else 1
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.momentum = max(norm.momentum or 0, min(3 / steps, 1))
    optimiser, schedule = _optimiser(network, steps)
    losses, best = load_checkpoint(recipe.checkpoint, module, optimiser, schedule)
    for epoch in range(len(losses), recipe.epochs):
        rng = np.random.default_rng([recipe.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        parts, total = np.array_split(rng.permutation(len(labels)), steps), 0.0
        module.train()
        for step, batch in enumerate(_batches(network, loaders, parts, rng)):
            progress((epoch + step / steps) / recipe.epochs, f"Epoch {epoch + 1}")
            truth = torch.as_tensor(labels[parts[step]], device=network.device)
            loss = nn.functional.cross_entropy(module(batch), truth)
            (loss / together).backward()
            total += loss.item() / steps
            if (step + 1) % together == 0 or step + 1 == steps:
                optimiser.step()
                optimiser.zero_grad()
            if isinstance(schedule, lr_scheduler.CyclicLR):
                schedule.step()
        logits = torch.from_numpy(network.scores(validation[0]))
        held_out = nn.functional.cross_entropy(logits, torch.as_tensor(validation[1])).item()
        if isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
            schedule.step(held_out)
        if not losses or held_out < min(pair[1] for pair in losses):
            best = deepcopy(module.state_dict())
        losses.append((total, held_out))
        if recipe.checkpoint:
            save_checkpoint(recipe.checkpoint, module, optimiser, schedule, losses, best)
    module.load_state_dict(best)
    return losses
