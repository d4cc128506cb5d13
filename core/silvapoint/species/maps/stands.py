"""Sum up a species map within stands."""

import numpy as np
import shapely

from silvapoint.io.crs import no_overlap
from silvapoint.io.names import name_key, tidy_name
from silvapoint.species.data.patches import overlaps
from silvapoint.species.maps.layers import HECTARE, SpeciesMap, class_fields


def stand_fields(
    mapped: SpeciesMap, classes: list[str], stands: np.ndarray
) -> dict[str, np.ndarray]:
    """Per stand: the species with most area, its share and confidence, and each one's hectares."""
    feature, stand, area = overlaps(mapped.shapes, stands)
    if not len(area):
        raise no_overlap({"stands": stands, "map": mapped.shapes})
    # A map's legend may spell a species otherwise than its features do. The legend's is kept.
    spellings = {name_key(name): name for name in classes}
    spellings |= {name_key(name): name for name in classes if name in mapped.colours}
    classes = list(spellings.values())
    index = {key: k for k, key in enumerate(spellings)}
    codes = {name: index.get(name_key(name), -1) for name in set(mapped.species)}
    label = np.array([codes[name] for name in mapped.species])[feature]
    areas, confidence_sums = np.zeros((2, len(stands), len(classes) + 1))  # the last for no species
    np.add.at(areas, (stand, label), area)
    np.add.at(confidence_sums, (stand, label), area * mapped.confidence[feature])
    areas[:, -1] = 0  # patches without a species
    total = areas.sum(axis=1)
    main = np.arange(len(stands)), np.where(total > 0, areas.argmax(axis=1), -1)
    with np.errstate(invalid="ignore"):
        figures = {
            "share": areas[main] / total,
            "confidence": np.where(total > 0, confidence_sums[main], np.nan) / areas[main],
            "coverage": np.minimum(total / shapely.area(stands), 1),
            **dict(
                zip(class_fields("ha_", map(tidy_name, classes)), areas.T / HECTARE, strict=False)
            ),
        }
    species = np.array([*classes, None], object)[main[1]]
    return {"species": species} | {name: values.round(4) for name, values in figures.items()}
