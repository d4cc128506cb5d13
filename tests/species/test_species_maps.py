import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

from silvapoint import SilvapointError, species_assess, species_grid, species_summarise
from silvapoint.species.data.example import CORNER, CRS


def boxes(path, corners, **fields):
    shapes = [shapely.box(*np.add(bounds, np.tile(CORNER[:2], 2))) for bounds in corners]
    gpd.GeoDataFrame(fields, geometry=shapes, crs=CRS).to_file(path)
    return path


@pytest.mark.parametrize("model", ["both", "lidar", "imagery"])
def test_either_source_maps_the_held_out_stands(model, classify, landscape, tmp_path):
    classify(model)
    reference = landscape / "simulated_reference.gpkg"
    accuracy = species_assess(map=tmp_path / "map.gpkg", labels=reference, field="species").accuracy
    assert accuracy.overall.overall_accuracy > 0.7 and "used to train" not in str(accuracy.warnings)


def test_the_layer_the_raster_and_the_areas_agree(mapped):
    layer, areas, raster = mapped.written
    features = gpd.read_file(layer, layer="species")
    ok = features[features.status == "ok"]
    assert features.species.notna().equals(features.status == "ok")
    assert (ok.confidence == ok.filter(like="p_").max(axis=1)).all() and (
        ok.runner_up != ok.species
    ).all()
    with rasterio.open(raster) as file:
        assert file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and file.res == (30, 30)
        codes = np.ravel(list(file.sample(shapely.get_coordinates(features.centroid))))
        names = [file.tags(1).get(f"CLASS_{code}", "") for code in codes]
        colour = ",".join(map(str, file.colormap(1)[1]))
    assert names == features.species.fillna("").tolist()
    assert colour in gpd.read_file(layer, layer="layer_styles").styleQML[0]
    table = pd.read_csv(areas).set_index("species")
    assert table.area_ha["Beech"] == pytest.approx(0.09 * (features.species == "Beech").sum())


@pytest.mark.parametrize(
    ("made", "status"), [("mapped", "not_forest"), ("mapped_from_imagery", "unlike")]
)
def test_a_meadow_gets_no_species(made, status, request, landscape):
    stands = gpd.read_file(landscape / "simulated_stands.gpkg")
    named = pd.concat(
        gpd.read_file(landscape / f"simulated_{n}.gpkg") for n in ("training", "reference")
    )
    features = request.getfixturevalue(made).features
    meadow = features[features.within(stands[~stands.stand.isin(named.stand)].union_all())]
    assert len(meadow) >= 8 and set(meadow.status) == {status}


def test_own_polygons_keep_their_fields_order_and_system(classify, landscape, tmp_path):
    stands = gpd.read_file(landscape / "simulated_reference.gpkg")
    stands.loc[len(stands)] = {"stand": 98, "species": "far", "geometry": shapely.box(0, 0, 99, 99)}
    stands.loc[len(stands)] = {"stand": 99, "species": "none", "geometry": None}
    stands = stands.set_crs(CRS, allow_override=True).assign(fid=7, STATUS="mine").to_crs(4326)
    stands.to_file(tmp_path / "own.shp")
    classify(polygons=tmp_path / "own.shp")
    out = gpd.read_file(tmp_path / "map.gpkg", layer="species")
    assert out.crs == stands.crs and out.species.tolist() == stands.species.tolist()
    assert set(out.fid) == {7} and set(out.STATUS) == {"mine"}
    assert (out.species_pred == out.species)[:-2].mean() > 0.8
    assert out.status_pred[-2:].tolist() == ["empty", "empty"]


def test_an_area_limits_the_map_and_a_mask_marks_it(classify, tmp_path):
    mask = boxes(tmp_path / "mask.gpkg", [(0, 0, 50, 400)])
    features = classify(area="300000,300120,200010,200100 [EPSG:32631]", mask=mask).features
    assert len(features) == 12
    assert ((features.reason == "outside the mask") == (features.bounds.minx >= 300_060)).all()


def test_inputs_and_other_layers_are_never_overwritten(classify, sources, tmp_path):
    mine = boxes(tmp_path / "project.gpkg", [(0, 0, 90, 90)])
    before = mine.read_bytes()
    for changes, cause in [
        ({"output": mine}, "holds the layer 'project'"),
        ({"raster": sources["imagery"] / "simulated_0_0.tif"}, "also an input"),
        ({"output": tmp_path / "map.shp"}, r"must end in \.gpkg"),
    ]:
        with pytest.raises(SilvapointError, match=cause):
            classify(**changes)
    assert mine.read_bytes() == before and list(tmp_path.iterdir()) == [mine]


@pytest.fixture
def small_map(tmp_path):
    squares = [(x, 0, x + 50, 50) for x in range(0, 250, 50)]
    fields = {"species": ["oak", "oak", None, "pine", "pine"], "confidence": [0.9, 0.7, None, 1, 1]}
    return boxes(tmp_path / "small.gpkg", squares, **fields)


def test_assessment_by_hand(small_map, tmp_path):
    # Four whole patches and one off the map; a small plot; a stand far away.
    corners = [(-50, -1, 210, 51), (220, 10, 230, 20), (900, 0, 990, 90)]
    reference = boxes(tmp_path / "truth.gpkg", corners, kind=["Oak ", "pine", "pine"])
    outcome = species_assess(
        map=small_map, labels=reference, field="kind", output=tmp_path / "r.html"
    )
    assert outcome.accuracy.confusion == [[2, 1, 2], [0, 1, 0]]
    assert outcome.accuracy.overall.overall_accuracy == 0.5
    assert outcome.accuracy.overall.coverage == pytest.approx(4 / 6)
    assert "1 polygons beyond the map" in (tmp_path / "r.html").read_text("utf-8")


def test_assessment_says_when_the_reference_was_trained_on(mapped, labels, tmp_path):
    gpd.read_file(labels["labels"])[:3].to_file(tmp_path / "some.shp")
    outcome = species_assess(map=mapped.written[0], labels=tmp_path / "some.shp", field="species")
    assert "3 of the reference polygons were used to train" in str(outcome)


def test_stand_summaries_by_hand(small_map, tmp_path):
    stands = boxes(tmp_path / "stands.gpkg", [(25, 0, 175, 50), (900, 0, 990, 90)], name=["a", "b"])
    near, far = species_summarise(
        map=small_map, stands=stands, output=tmp_path / "out.gpkg"
    ).features.itertuples()
    assert (near.name, near.species, near.share, near.ha_oak, near.ha_pine) == (
        "a",
        "oak",
        0.75,
        0.375,
        0.125,
    )
    assert (near.coverage, near.confidence) == (0.6667, 0.7667)
    assert pd.isna(far.species) and far.coverage == 0


def test_the_grid_is_the_maps_and_is_not_overwritten(sources, mapped, tmp_path):
    arguments = {"lidar": sources["lidar"], "patch_size": 30, "output": tmp_path / "grid.gpkg"}
    assert species_grid(**arguments).features.geometry.equals(mapped.features.geometry)
    with pytest.raises(SilvapointError, match="may hold your labels"):
        species_grid(**arguments)


@pytest.mark.slow
def test_the_commands(command, landscape, tmp_path):
    def species(*arguments):
        return command("species", *arguments, cwd=tmp_path)

    tiles = [part for tile in (landscape / "lidar").iterdir() for part in ("--lidar", tile)]
    labels = "--labels", landscape / "simulated_training.gpkg", "--field", "species"
    assert "Majority class" in species("train", *tiles, *labels, "-o", "m.safetensors").stdout
    assert (
        "Hectares" in species("classify", "--model", "m.safetensors", *tiles, "-o", "m.gpkg").stdout
    )
    assert species("assess", "--map", "m.gpkg", *labels).returncode == 0
    assert (tmp_path / "assessment.html").exists()
    failed = species("classify", "--model", "m.gpkg", *tiles, "-o", "n.gpkg")
    assert failed.returncode == 1 and failed.stderr.count("\n") == 1
