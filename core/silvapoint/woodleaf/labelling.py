"""Label a cloud as its file has it: in its own units, and with its own classes."""

from dataclasses import dataclass

import numpy as np

from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud
from silvapoint.io.units import in_metres
from silvapoint.labels import GROUND_CLASS, UNLABELLED, Component
from silvapoint.progress import Progress
from silvapoint.woodleaf.segmentation import Segmentation, Settings, segment_points, usable_rows

# Low and high noise, and the withheld flag as LAS and CloudCompare name it.
UNUSABLE_CODES = {"classification": (7, 18), "withheld": (1,), "withheld_flag": (1,)}


def codes_of(values: np.ndarray, field: str) -> np.ndarray:
    """Labels (N,) as components. Those that mean unlabelled become unusable."""
    unlabelled = np.isnan(values) | (values == UNLABELLED)
    if len(foreign := values[~unlabelled & ~np.isin(values, list(Component))]):
        raise SilvapointError(
            f"The field '{field}' holds {foreign[0]:g}, but labels must be 0 leaf, 1 wood, "
            "2 ground or -1. Set 'label_field' to another field, or to nothing to segment the scan."
        )
    return np.where(unlabelled, np.int8(Component.UNUSABLE), values).astype(np.int8)


@dataclass(frozen=True)
class Labeller:
    settings: Settings
    use_classes: bool
    units: tuple[str, str]

    def marks(self, cloud: Cloud) -> tuple[np.ndarray | None, np.ndarray]:
        """Which points (N,) the file calls ground, if that counts, and which noise."""
        classes = cloud.get("classification")
        known = classes == GROUND_CLASS if classes is not None and self.use_classes else None
        excluded = np.zeros(len(cloud), bool)
        for name, codes in UNUSABLE_CODES.items():
            if (values := cloud.get(name)) is not None:
                for code in codes:
                    excluded |= values == code
        return known, excluded

    def given(self, cloud: Cloud, field: str) -> np.ndarray:
        """The components (N,) that ``field`` holds. Labels that know no ground get it added."""
        component = codes_of(cloud.require(field), field)
        xyz = in_metres(cloud.xyz, cloud.frame, *self.units)
        known, excluded = self.marks(cloud)
        excluded |= component == Component.UNUSABLE
        if (component == Component.GROUND).any():
            usable = usable_rows(xyz, excluded, self.settings)
            return np.where(usable, component, np.int8(Component.UNUSABLE))
        found = segment_points(xyz, Settings(None), known, excluded).component
        return np.where(found == Component.WOOD, component, found)

    def label(self, cloud: Cloud, progress: Progress) -> Segmentation:
        xyz = in_metres(cloud.xyz, cloud.frame, *self.units)
        return segment_points(xyz, self.settings, *self.marks(cloud), progress)
