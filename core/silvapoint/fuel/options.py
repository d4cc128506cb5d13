"""How fuel is mapped."""

from dataclasses import dataclass, field
from pathlib import Path

from silvapoint.fuel.conversions import Conversions


@dataclass(frozen=True, kw_only=True)
class FuelOptions:
    """Each is the parameter of the same name of ``fuels``, as are the ``conversions``."""

    cell_size: float = 1.0  # metres
    layer_height: float = 0.5  # metres
    scanners: Path | None = None
    conversions: Conversions = field(default_factory=Conversions)
