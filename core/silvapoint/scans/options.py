"""How scans are read, labelled and written."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from silvapoint.woodleaf.model import WoodLeafModel


@dataclass(frozen=True, kw_only=True)
class LabelOptions:
    """Each is the parameter of the same name of ``segment`` or ``qsm``, where it is described.

    ``label_field`` is None to ignore any labels that the scan has.
    """

    model: str | os.PathLike[str] | WoodLeafModel = "default"
    label_field: str | None = None
    all_wood: bool = False
    ground: str = "auto"
    units: str = "auto"
    z_units: str = "auto"
    check_density: bool = True
    check_orientation: bool = True
    filter_noise: bool = True
    tile_size: float | None = None
    votes: int | None = None
    refine: str = "none"
    block_points: int | None = None
    device: str = "auto"
    memory: float | None = None
    scheduler: str | None = None


@dataclass(frozen=True, kw_only=True)
class DeliveryOptions:
    """How several files relate. By default their points and names decide."""

    adjacent: bool = True
    one_plot: bool = False


@dataclass(frozen=True, kw_only=True)
class SegmentOutputs:
    """What ``segment`` writes. Each is its parameter of the same name."""

    output: Path | None = None
    display_copy: Path | None = None
    add_height: bool = False
    classify_ground: bool = False
    field_prefix: str = ""
    output_format: str = "same"


@dataclass(frozen=True, kw_only=True)
class ResultOutputs:
    """The folder that ``qsm`` or ``fuels`` writes, if any, and the format of its cloud."""

    output: Path | None = None
    point_format: str = "laz"
