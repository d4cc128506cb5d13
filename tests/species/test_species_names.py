"""A map and its reference may spell a species in different ways."""

import geopandas as gpd
import numpy as np
import pytest
import shapely

from silvapoint import species_assess, species_summarise
from silvapoint.species.maps.layers import SpeciesLayer

COMPOSED, DECOMPOSED = ["Chêne vert", "Hêtre"], ["Che\u0302ne\u00a0vert", "He\u0302tre"]
SQUARES = [shapely.box(x, 6_600_000, x + 100, 6_600_100) for x in (700_000, 700_100)]


def write_map(path, names):
    """As a model with these class names writes it."""
    results = {"species": np.array(names, object), "confidence": np.ones(2)}
    colours = dict(zip(names, ["#102030", "#405060"], strict=True))
    features = gpd.GeoDataFrame(geometry=SQUARES, crs=2154)
    SpeciesLayer.of(features, results, colours, np.empty(0, np.uint32)).write(path, "species")
    return path


@pytest.mark.parametrize(("mapped", "reference"), [(COMPOSED, DECOMPOSED), (DECOMPOSED, COMPOSED)])
def test_a_map_matches_a_reference_in_the_other_spelling(mapped, reference, tmp_path):
    path, stands = write_map(tmp_path / "map.gpkg", mapped), tmp_path / "stands.gpkg"
    gpd.GeoDataFrame({"name": reference}, geometry=SQUARES, crs=2154).to_file(stands)
    accuracy = species_assess(map=path, labels=stands, field="name").accuracy
    assert list(accuracy.classes) == COMPOSED and accuracy.overall.overall_accuracy == 1
    summary = species_summarise(map=path, stands=stands, output=tmp_path / "out.gpkg").features
    assert summary.filter(like="ha_").to_dict("list") == {
        "ha_Chêne_vert": [1, 0],
        "ha_Hêtre": [0, 1],
    }
    assert summary.species.tolist() == COMPOSED
