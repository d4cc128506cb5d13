"""The wood-leaf networks by name. Model files depend on these: a name never changes its layers."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

VOXEL_UNET = "voxel-unet"


@dataclass(frozen=True)
class Layout:
    """The voxel U-Net's channels, encoder blocks and decoder blocks per level, finest first.

    If ``normalised``, the features that pass between levels are scaled to unit size. Otherwise the
    coarsest levels can outweigh the finest, and a whole crown gets one label.
    """

    widths: tuple[int, ...] = (16, 32, 48, 64, 96, 96, 96)
    encoder: tuple[int, ...] = (1, 1, 2, 2, 2, 2, 2)
    decoder: tuple[int, ...] = (0, 1, 1, 1, 1, 1, 0)
    normalised: bool = True

    @property
    def depth(self) -> int:
        return len(self.widths)

    def blocks(self, level: int) -> tuple[list[str], list[str]]:
        """Names of the encoder's and the decoder's blocks at one level."""
        return (
            [f"{level}.encoder{number}" for number in range(self.encoder[level])],
            [f"{level}.decoder{number}" for number in range(self.decoder[level])],
        )


@dataclass(frozen=True)
class TrainingConfig:
    """Hyperparameters. The defaults are for small networks and short runs.

    The field names are also keys in the provenance of model files.
    """

    batch_points: int = 20_000
    rate: float = 0.004  # peak learning rate
    weight_decay: float = 0.03
    muon: bool = True  # the optimiser of weight matrices; otherwise AdamW for everything
    wood_weight: float = 1.0  # in the cross-entropy, where a leaf point has 1
    dice: float = 0.5  # weight of the Dice loss
    focal: float = 0.0  # weight of the focal loss
    # Weight of the disagreement between a crop and a thinned copy; for the voxel U-Net only.
    consistency: float = 0.0


@dataclass(frozen=True)
class PublishedArchitecture:
    """A published network, which takes blocks of about ``points``: columns, or else octants."""

    builder: str  # module and name
    points: int
    config: TrainingConfig
    votes: int = 1  # prediction passes that are averaged
    size: dict[str, Any] = field(default_factory=dict)  # arguments of the builder

    @property
    def octants(self) -> bool:
        return self.builder.startswith("point_m2ae")

    def build(self, autoencoder: bool = False) -> Any:
        """A torch module with random weights. Torch is imported only now."""
        name, _, builder = self.builder.partition(".")
        module = import_module(f"silvapoint_models.published.{name}")
        if self.octants:
            network = module.M2AEAutoencoder if autoencoder else module.M2AESegmenter
            return network(module.M2AESize(**self.size))
        return getattr(module, builder)(**self.size)


# As in the papers: Fareed et al. (points2SBL) and Mun et al. (arXiv:2607.06948).
_POINTS2SBL = TrainingConfig(
    batch_points=8 * 8192, rate=0.0003, weight_decay=0.01, muon=False, wood_weight=3, dice=0.2
)
_MUN = TrainingConfig(batch_points=24 * 8192, rate=0.001, weight_decay=0.05, muon=False, dice=0)
_SMALL = TrainingConfig(batch_points=8000, rate=0.008)
_SMALL_M2AE = {
    "points": 1024,
    "centres": (256, 64, 16),
    "groups": (12, 8, 8),
    "widths": (32, 48, 64),
    "depth": 1,
    "heads": 2,
    "stem": 12,
    "propagation": (24,),
    "head": (48, 32),
    "dropout": 0,
    "drop_path": 0,
}
_LEAN = {"neighbours": 12, "dropout": 0}
PUBLISHED = {
    "point-m2ae": PublishedArchitecture("point_m2ae.M2AESegmenter", 8192, _MUN),
    "point-m2ae-small": PublishedArchitecture(
        "point_m2ae.M2AESegmenter", 1024, _SMALL, size=_SMALL_M2AE
    ),
    "point-transformer": PublishedArchitecture(
        "point_transformer.PointTransformer", 8192, _POINTS2SBL, 6
    ),
    "point-transformer-small": PublishedArchitecture(
        "point_transformer.PointTransformer", 2048, _SMALL, 4, {"width": 32, "blocks": 3, **_LEAN}
    ),
    "pointnext": PublishedArchitecture("pointnet.pointnext", 8192, _POINTS2SBL, 6),
    "pointnext-small": PublishedArchitecture(
        "pointnet.pointnext", 2048, _SMALL, 4, {"base": 32, "blocks": 1, **_LEAN}
    ),
    "pointnet2": PublishedArchitecture("pointnet.pointnet2", 8192, _POINTS2SBL, 6),
    "pointnet2-small": PublishedArchitecture(
        "pointnet.pointnet2", 2048, _SMALL, 4, {"base": 16, **_LEAN}
    ),
}
NAMES = (VOXEL_UNET, *PUBLISHED)
PRETRAINABLE = (VOXEL_UNET, *(name for name, network in PUBLISHED.items() if network.octants))
