"""Label whole clouds with a model, for pseudo-labels and for benchmarks."""

import numpy as np

from silvapoint.progress import Progress, silent
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.prediction import Predictor
from silvapoint.woodleaf.segmentation import Segmentation, Settings, segment_points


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
    settings = Settings(Predictor(model, device, votes=votes), check_density=check_density)
    return segment_points(xyz, settings, progress=progress)
