"""The wood-leaf networks by name. Model files depend on these: a name never changes its layers."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

VOXEL_UNET = "voxel-unet"


@dataclass(frozen=True)
class Habits:
    """How a network is trained. The defaults are for small networks and short runs."""

    batch_points: int = 20_000
    rate: float = 0.004
    weight_decay: float = 0.03
    muon: bool = True  # for the matrices; otherwise AdamW for everything
    wood_weight: float = 1.0
    dice: float = 0.5
    focal: float = 0.0
    consistency: float = 0.0  # between a crop and a thinned copy; for the default network only


@dataclass(frozen=True)
class Architecture:
    """A published network, which sees blocks of about ``points``: columns, or else octants."""

    builder: str  # module and name
    points: int
    habits: Habits
    votes: int = 1
    size: dict[str, Any] = field(default_factory=dict)

    @property
    def octants(self) -> bool:
        return self.builder.startswith("point_m2ae")

    def build(self, autoencoder: bool = False) -> Any:
        """A torch module with random weights. Torch is imported only now."""
        name, _, builder = self.builder.partition(".")
        module = import_module(f"silvapoint_models.published.{name}")
        if self.octants:
            return (module.Autoencoder if autoencoder else module.Segmenter)(
                module.Size(**self.size)
            )
        return getattr(module, builder)(**self.size)


_POINTS2SBL = Habits(8 * 8192, 0.0003, 0.01, muon=False, wood_weight=3, dice=0.2)
_MUN = Habits(24 * 8192, 0.001, 0.05, muon=False, dice=0)
_SMALL = Habits(8000, 0.008)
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
    "point-m2ae": Architecture("point_m2ae.Segmenter", 8192, _MUN),
    "point-m2ae-small": Architecture("point_m2ae.Segmenter", 1024, _SMALL, size=_SMALL_M2AE),
    "point-transformer": Architecture("point_transformer.PointTransformer", 8192, _POINTS2SBL, 6),
    "point-transformer-small": Architecture(
        "point_transformer.PointTransformer", 2048, _SMALL, 4, {"width": 32, "blocks": 3, **_LEAN}
    ),
    "pointnext": Architecture("pointnet.pointnext", 8192, _POINTS2SBL, 6),
    "pointnext-small": Architecture(
        "pointnet.pointnext", 2048, _SMALL, 4, {"base": 32, "blocks": 1, **_LEAN}
    ),
    "pointnet2": Architecture("pointnet.pointnet2", 8192, _POINTS2SBL, 6),
    "pointnet2-small": Architecture("pointnet.pointnet2", 2048, _SMALL, 4, {"base": 16, **_LEAN}),
}
NAMES = (VOXEL_UNET, *PUBLISHED)
PRETRAINABLE = (VOXEL_UNET, *(name for name, own in PUBLISHED.items() if own.octants))
