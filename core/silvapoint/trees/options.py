"""How trees are found and reported."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class TreeOptions:
    """Each is the parameter of the same name of ``qsm``, where it is described."""

    least_dbh: float = 0.05  # metres
    diameter_limit: float = 0.1  # metres
    wood_density: float | None = None  # kg/m³
    plot_area: float | None = None  # m²
    twig_radius: float = 0.002  # metres
    tree_field: str | None = None
    measured: Path | None = None
