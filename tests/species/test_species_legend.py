"""The layer, the raster, its legend and the area table name the same species."""

import csv
import unicodedata
from collections import Counter
from dataclasses import replace
from unittest import mock
from xml.etree import ElementTree

import geopandas as gpd
import numpy as np
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st

import silvapoint
from silvapoint.species.maps import layers, mapping
from silvapoint.species.models.model_file import load_species_model, save_species_model


def compared_as(name):
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


letters = st.one_of(
    st.sampled_from("aAbBzZ éÉßıİ_-+=@&<>'\"\\,;%#.0松"),
    st.characters(categories=["L", "N", "P", "S"]),
)
class_names = st.lists(
    st.text(letters, min_size=1, max_size=8).map(str.strip).filter(bool),
    min_size=3,
    max_size=3,
    unique_by=compared_as,
)


def assert_products_agree(folder, hectares_per_patch):
    """Returns the species of each patch, with "" for none."""
    features = gpd.read_file(folder / "map.gpkg", layer="species")
    species = features.species.fillna("").tolist()
    with rasterio.open(folder / "map_species.tif") as raster:
        codes = np.ravel(list(raster.sample(shapely.get_coordinates(features.centroid))))
        legend = {int(key[6:]): name for key, name in raster.tags(1).items() if "CLASS_" in key}
        colours = {
            name: ",".join(map(str, raster.colormap(1)[code])) for code, name in legend.items()
        }
    assert [legend[code] if code else "" for code in codes] == species
    assert list(legend.values()) == sorted(legend.values(), key=str.casefold)

    style = ElementTree.fromstring(
        gpd.read_file(folder / "map.gpkg", layer="layer_styles").styleQML[0]
    )
    fills = {
        rule.get("label"): style.find(
            f".//symbol[@name='{rule.get('symbol')}']//Option[@name='color']"
        ).get("value")
        for rule in style.iter("rule")
        if rule.get("key").startswith("species")
    }
    assert fills == colours

    with (folder / "map_areas.csv").open(encoding="utf-8-sig", newline="") as stream:
        rows = {row["species"]: row for row in csv.DictReader(stream) if row["status"] == "ok"}
    assert len(rows) == len(legend)
    for name in legend.values():
        row = rows[f"'{name}" if name[0] in "=+-@" else name]  # a formula is kept as text
        assert int(row["patches"]) == Counter(species)[name]
        assert float(row["area_ha"]) == pytest.approx(hectares_per_patch * Counter(species)[name])
    return species


@pytest.fixture(scope="module")
def classify_as(models, sources, tmp_path_factory):
    """Map the landscape with the model's three classes renamed.

    A prediction holds the classes' numbers and not their names, so it is made only once.
    """
    model, tiles = load_species_model(models["lidar"]), sources["lidar"]
    classify_patches, predictions = mapping.classify_patches, []

    def classify_once(*arguments):
        if not predictions:
            predictions.append(classify_patches(*arguments))
        return predictions[0]

    def run(names):
        folder = tmp_path_factory.mktemp("names")
        save_species_model(folder / "model", replace(model, classes=list(names)))
        with mock.patch.object(mapping, "classify_patches", classify_once):
            silvapoint.species_classify(
                model=folder / "model", lidar=tiles, output=folder / "map.gpkg"
            )
        return assert_products_agree(folder, 0.09)

    numbers = run("012")
    assert set("012") <= set(numbers)
    return run, numbers


@settings(max_examples=25)
@given(class_names)
@example(["Scots pine", "Spruce", "beech"])
@example(["Quercus", "Fagus", "Abies"])  # in a benchmark's own order
@example(["NA", "None", "007"])
@example(["&amp;", "a=b:c", "=1+1"])
def test_the_layer_raster_legend_and_areas_agree_for_any_class_names(classify_as, names):
    run, numbers = classify_as
    assert run(names) == [names[int(number)] if number else "" for number in numbers]


@pytest.mark.slow
def test_a_model_trained_on_names_in_mixed_case_gives_a_true_raster(sources, labels, tmp_path):
    stands = gpd.read_file(labels["labels"])
    stands.assign(species=stands.species.replace("Beech", "beech")).to_file(tmp_path / "l.gpkg")
    options = {"lidar": sources["lidar"]}
    silvapoint.species_train(
        **options, labels=tmp_path / "l.gpkg", field="species", output=tmp_path / "m.safetensors"
    )
    silvapoint.species_classify(
        **options, model=tmp_path / "m.safetensors", output=tmp_path / "map.gpkg"
    )
    assert "beech" in assert_products_agree(tmp_path, 0.25)


@pytest.mark.parametrize(("apart", "cell"), [(3_000, 1), (900_000, 0.5)])
def test_the_raster_keeps_every_patch_of_distant_sites(apart, cell, tmp_path):
    # The second patch of each site lies across the edge of a block.
    corners = np.array([[0, 0], [2046 * cell, 0], [40, 40]]) + np.array([[[0, 0]], [[apart] * 2]])
    west, south = corners.reshape(-1, 2).T + np.array([[200_000], [6_000_000]])
    shapes, species = shapely.box(west, south, west + 4, south + 4), np.array([*"abaab", None])
    grid = layers.raster_grid(shapes, cell)
    colours = {"a": "#102030", "b": "#405060"}
    layers.write_raster(tmp_path / "m.tif", grid, pyproj.CRS(2154), shapes, species, colours)
    with rasterio.open(tmp_path / "m.tif") as raster:
        assert raster.res == (cell, cell) and raster.tags(1)["CLASS_2"] == "b"
        for inset in (0.2, 3.8):
            codes = np.ravel(list(raster.sample(np.c_[west + inset, south + inset])))
            assert codes.tolist() == [1, 2, 1, 1, 2, 0]
    with pytest.raises(silvapoint.SilvapointError, match="too far for one raster"):
        layers.raster_grid(shapes, cell / 10_000)
