"""Label whole clouds with a model, for pseudo-labels and for benchmarks."""

import numpy as np

from silvapoint.progress import Progress, silent
from silvapoint.scans.options import LabelOptions
from silvapoint.scans.reading import label
from silvapoint.scans.results import Segmentation
from silvapoint.woodleaf.model import WoodLeafModel


def label_with(
    model: WoodLeafModel,
    xyz: np.ndarray,
    *,
    device: str = "cpu",
    votes: int | None = None,
    check_density: bool = True,
    progress: Progress = silent,
) -> Segmentation:
    """The labels that ``segment`` gives to ``xyz`` (N, 3), in metres."""
    # Training data may be odd pieces of trees, which the checks of whole scans would refuse.
    options = LabelOptions(
        model=model,
        device=device,
        votes=votes,
        units="m",
        check_density=check_density,
        check_orientation=False,
    )
    return label(xyz, options, progress)
