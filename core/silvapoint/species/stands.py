"""Sum up a species map within stands."""

import numpy as np
import shapely

from silvapoint.io.crs import no_overlap
from silvapoint.species.maps import HECTARE, SpeciesMap, class_fields
from silvapoint.species.patches import overlaps


def stand_fields(
    mapped: SpeciesMap, classes: list[str], stands: np.ndarray
) -> dict[str, np.ndarray]:
    """Per stand: the species with most area, its share and confidence, and each one's hectares."""
    feature, stand, area = overlaps(mapped.shapes, stands)
    if not len(area):
        raise no_overlap({"stands": stands, "map": mapped.shapes})
    index = {name: k for k, name in enumerate(classes)}
    label = np.array([index.get(name, -1) for name in mapped.species])[feature]
    areas, trust = np.zeros((2, len(stands), len(classes) + 1))
    np.add.at(areas, (stand, label), area)
    np.add.at(trust, (stand, label), area * mapped.confidence[feature])
    areas[:, -1] = 0  # patches without a species
    total = areas.sum(axis=1)
    main = np.arange(len(stands)), np.where(total > 0, areas.argmax(axis=1), -1)
    with np.errstate(invalid="ignore"):
        figures = {
            "share": areas[main] / total,
            "confidence": np.where(total > 0, trust[main], np.nan) / areas[main],
            "coverage": np.minimum(total / shapely.area(stands), 1),
            **dict(zip(class_fields("ha_", classes), areas.T / HECTARE, strict=False)),
        }
    species = np.array([*classes, None], object)[main[1]]
    return {"species": species} | {name: values.round(4) for name, values in figures.items()}
