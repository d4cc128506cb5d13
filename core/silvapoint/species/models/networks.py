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
from silvapoint.species.models.methods import SpeciesMethod
from silvapoint.species.options import FitOptions
from silvapoint_models.patches.patch_network import PatchBatch, PatchNetwork
from silvapoint_models.patches.randla import levels_of

Loader = Callable[[], NetworkInput]

# The training settings of the PureForest paper's baselines.
POINT_LEARNING_RATE = 0.003934
IMAGE_LEARNING_RATES = (0.00005, 0.001)  # the ends of a cycle
POINT_BATCH, IMAGE_BATCH = 10, 32  # patches
ACCUMULATED_BATCHES = 3  # per step of the point networks' optimiser

FUSED_IMAGE_LEARNING_RATE = 0.0002  # of the pretrained encoder, when it is beside a point encoder
MIN_BATCHES_TO_ACCUMULATE = 300  # per epoch
EPOCHS_PER_HALF_CYCLE = 4

# The limits of the random augmentation.
POINT_JITTER, PATCH_SHIFT, ELEVATION_SHIFT = 0.05, 1, 100  # metres
SCALE_RANGE = (0.8, 1.25)

_POINTS_AT_ONCE = 100_000  # when predicting
_MIN_POINTS_PER_PATCH = 3000  # what an image, or a smaller cloud, counts for towards that


def _augmented(patch: NetworkInput, rng: np.random.Generator) -> NetworkInput:
    flips = rng.choice([-1, 1], 2)
    image = patch.image[:, :: flips[1], :: flips[0]] if patch.image.size else patch.image
    if not patch.xyz.size:
        return NetworkInput(patch.xyz, patch.features, patch.elevation, image)
    order = rng.permutation(len(patch.xyz))
    jitter = rng.uniform(-POINT_JITTER, POINT_JITTER, patch.xyz.shape)
    shift = jitter + np.r_[rng.uniform(-PATCH_SHIFT, PATCH_SHIFT, 2), 0]
    xyz = patch.xyz[order] * np.r_[flips, 1] * rng.uniform(*SCALE_RANGE) + shift / SCALE
    elevation = patch.elevation + rng.uniform(-ELEVATION_SHIFT, ELEVATION_SHIFT) / HIGHEST_GROUND
    return NetworkInput(xyz.astype(np.float32), patch.features[order], elevation, image)


@dataclass(frozen=True)
class NetworkScorer:
    """A patch network on its device, behind NumPy arrays."""

    method: SpeciesMethod
    module: PatchNetwork
    image_side: int  # pixels
    device: str

    @staticmethod
    def new(method: SpeciesMethod, classes: int, image_side: int, device: str) -> NetworkScorer:
        module = PatchNetwork(classes, bool(method.lidar), method.elevation, method.images)
        return NetworkScorer(method, module.to(device), image_side, device)

    def weights(self) -> dict[str, np.ndarray]:
        return {name: values.numpy(force=True) for name, values in self.module.state_dict().items()}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        try:
            self.module.load_state_dict(
                {name: torch.tensor(values) for name, values in weights.items()}
            )
        except RuntimeError as error:
            raise ValueError("its weights do not fit its network") from error

    def batch(self, patches: Sequence[NetworkInput]) -> PatchBatch:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values.astype(np.float32)).to(self.device)

        images = None
        if self.method.images:
            size = (self.image_side, self.image_side)
            resized = (
                nn.functional.interpolate(tensor(patch.image)[None], size) for patch in patches
            )
            images = torch.cat(list(resized))
        if not self.method.lidar:
            return PatchBatch(images=images)
        return PatchBatch(
            tensor(np.concatenate([patch.features for patch in patches])),
            levels_of([patch.xyz for patch in patches], self.device),
            tensor(np.array([patch.elevation for patch in patches])),
            images,
        )

    def scores(self, loaders: Sequence[Loader]) -> np.ndarray:
        """Logits (N, K)."""
        self.module.eval()
        logits, pending = [], []
        with torch.inference_mode():
            for number, load in enumerate(loaders, 1):
                pending.append(load())
                points = sum(max(len(patch.xyz), _MIN_POINTS_PER_PATCH) for patch in pending)
                if number == len(loaders) or points >= _POINTS_AT_ONCE:
                    logits.append(self.module(self.batch(pending)).numpy(force=True))
                    pending = []
        return np.concatenate(logits).astype(float)


def _optimiser(
    network: NetworkScorer, steps: int
) -> tuple[torch.optim.Adam, lr_scheduler.LRScheduler]:
    """The optimiser and its learning-rate schedule, for epochs of ``steps`` batches."""
    module = network.module
    pretrained = set(module.images.parameters()) if module.images else set()
    if not network.method.lidar:
        optimiser = torch.optim.Adam(module.parameters(), IMAGE_LEARNING_RATES[0])
        cycle = lr_scheduler.CyclicLR(
            optimiser, *IMAGE_LEARNING_RATES, EPOCHS_PER_HALF_CYCLE * steps, cycle_momentum=False
        )
        return optimiser, cycle
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in module.parameters() if parameter not in pretrained]},
        {
            "params": [parameter for parameter in module.parameters() if parameter in pretrained],
            "lr": FUSED_IMAGE_LEARNING_RATE,
        },
    ]
    optimiser = torch.optim.Adam(groups, POINT_LEARNING_RATE)
    return optimiser, lr_scheduler.ReduceLROnPlateau(optimiser, factor=0.5, patience=20, cooldown=5)


def _batches(
    network: NetworkScorer,
    loaders: Sequence[Loader],
    parts: list[np.ndarray],
    rng: np.random.Generator,
) -> Iterator[PatchBatch]:
    """Augmented batches, each prepared while the one before it is trained on."""

    def prepare(rows: np.ndarray) -> PatchBatch:
        return network.batch([_augmented(loaders[row](), rng) for row in rows])

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(prepare, parts[0])
        for rows in parts[1:]:
            ready, coming = coming.result(), pool.submit(prepare, rows)
            yield ready
        yield coming.result()


def train_network(
    network: NetworkScorer,
    training: tuple[Sequence[Loader], np.ndarray],
    validation: tuple[Sequence[Loader], np.ndarray],
    options: FitOptions,
    progress: Progress,
) -> list[tuple[float, float]]:
    """Leave ``network`` at its lowest validation loss. Returns each epoch's two losses."""
    (loaders, labels), module = training, network.module
    if module.images:
        module.images.load_imagenet(safetensors.torch.load_file(imagenet_weights(options.imagenet)))
    steps = max(len(labels) // (POINT_BATCH if network.method.lidar else IMAGE_BATCH), 1)
    # The paper accumulates gradients, and averages batch statistics over a hundred batches. A small
    # set would then hardly be trained, and keep the statistics of its first epochs.
    accumulated = (
        ACCUMULATED_BATCHES if network.method.lidar and steps >= MIN_BATCHES_TO_ACCUMULATE else 1
    )
    for norm in module.modules():
        if isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d):
            norm.momentum = max(norm.momentum or 0, min(3 / steps, 1))
    optimiser, schedule = _optimiser(network, steps)
    losses, best = load_checkpoint(options.checkpoint, module, optimiser, schedule)
    for epoch in range(len(losses), options.epochs):
        rng = np.random.default_rng([options.seed, epoch])
        torch.manual_seed(int(rng.integers(2**31)))
        parts, training_loss = np.array_split(rng.permutation(len(labels)), steps), 0.0
        module.train()
        for step, batch in enumerate(_batches(network, loaders, parts, rng)):
            progress((epoch + step / steps) / options.epochs, f"Epoch {epoch + 1}")
            truth = torch.as_tensor(labels[parts[step]], device=network.device)
            loss = nn.functional.cross_entropy(module(batch), truth)
            (loss / accumulated).backward()
            training_loss += loss.item() / steps
            if (step + 1) % accumulated == 0 or step + 1 == steps:
                optimiser.step()
                optimiser.zero_grad()
            if isinstance(schedule, lr_scheduler.CyclicLR):
                schedule.step()
        logits = torch.from_numpy(network.scores(validation[0]))
        validation_loss = nn.functional.cross_entropy(logits, torch.as_tensor(validation[1])).item()
        if isinstance(schedule, lr_scheduler.ReduceLROnPlateau):
            schedule.step(validation_loss)
        if not losses or validation_loss < min(pair[1] for pair in losses):
            best = deepcopy(module.state_dict())
        losses.append((training_loss, validation_loss))
        if options.checkpoint:
            save_checkpoint(options.checkpoint, module, optimiser, schedule, losses, best)
    module.load_state_dict(best)
    return losses
