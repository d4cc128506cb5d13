"""On real lidar and imagery."""

import geopandas as gpd
import numpy as np
import pytest
import rasterio

from silvapoint import IncompleteResultError, SilvapointError, species_classify, species_train
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.options import SurveySources

STORED = {"field": "label", "group_field": "group", "fold_field": "fold"}
REFUSED = {
    "copc_no_crs.copc.laz": "no coordinate system",
    "single_point.laz": "no coordinate system",
    "no_crs_unclassified.laz": "no coordinate system",
    "artefacts_only.laz": "no coordinate system",
    "empty.las": "no points",
    "corrupt.laz": "damaged",
}


@pytest.fixture(scope="module")
def quirks(airborne):
    return airborne / "ign-lidar-ortho-quirks"


@pytest.fixture(scope="module")
def vercors(airborne, tmp_path_factory):
    folder, model = airborne / "vercors-quatre-montagnes", tmp_path_factory.mktemp("real") / "m"
    species_train(lidar=folder / "lidar", labels=folder / "plots.gpkg", **STORED, output=model)
    return model


@pytest.mark.slow
def test_douglas_fir_and_hemlock(airborne, tmp_path):
    folder = airborne / "uas-douglas-hemlock"
    sources = {"lidar": folder / "lidar", "dtm": folder / "dtm", "labels": folder / "trees.gpkg"}
    accuracy = species_train(**sources, **STORED, output=tmp_path / "m").accuracy
    assert accuracy.overall.patches == 575 and accuracy.overall.overall_accuracy >= 0.85
    assert all(
        abs(b.accuracy - b.mean_confidence) < 0.1 for b in accuracy.calibration if b.patches > 99
    )


@pytest.mark.slow
def test_labels_permuted_between_groups_give_chance(airborne, tmp_path):
    folder = airborne / "idtrees-neon"
    crowns = gpd.read_file(folder / "crowns.gpkg").dropna(subset="label")
    # Each group gets one arbitrary label. A model that saw a group would know it by its look.
    groups = crowns.groupby("group").size().sort_values().index
    arbitrary = np.random.default_rng(0).permuted(np.resize([*"abc"], (20, 3)), axis=1).ravel()
    crowns.assign(label=crowns.group.map(dict(zip(groups, arbitrary, strict=False)))).to_file(
        tmp_path / "c.gpkg"
    )
    arguments = {
        "imagery": folder / "rgb",
        "labels": tmp_path / "c.gpkg",
        "field": "label",
        "output": tmp_path / "m",
    }
    honest = species_train(**arguments, group_field="group").accuracy
    assert honest.overall.overall_accuracy < 0.42 and "not clearly above" in str(honest.warnings)
    assert species_train(**arguments).accuracy.overall.overall_accuracy < 0.45


@pytest.mark.slow
def test_each_odd_lidar_file_gives_a_map_or_a_message(quirks, vercors, tmp_path):
    paths = sorted(quirks.glob("*.la[sz]"))
    assert len(paths) == 13
    for path in paths:
        try:
            features = species_classify(
                model=vercors, lidar=path, output=tmp_path / "m.gpkg"
            ).features
        except SilvapointError as error:
            assert REFUSED.get(path.name, "returns per m²") in str(error)
        else:
            assert path.name not in REFUSED
            assert features.species.notna().equals(features.status == "ok")


@pytest.mark.slow
def test_the_whole_odd_folder_lists_what_it_skips(quirks, vercors, tmp_path):
    with pytest.raises(IncompleteResultError) as failure:
        species_classify(model=vercors, lidar=quirks, output=tmp_path / "m.gpkg")
    assert {path.name for path in failure.value.result.skipped} == set(REFUSED)


@pytest.mark.parametrize("pair", ["pair_a", "pair_b"])
def test_separate_colour_and_infrared_products_are_joined(quirks, pair):
    survey = AirborneSurvey(
        SurveySources([quirks / f"{pair}.laz"], sorted(quirks.glob(f"{pair}_*.tif")))
    )
    image = survey.imagery.image(survey.footprints[0], 0.2, survey.imagery.bands)
    assert image.valid.mean() > 0.97
    for band, product in enumerate(("irc", "rgb")):
        means = []
        for path in quirks.glob(f"{pair}_{product}*.tif"):
            with rasterio.open(path) as file:
                means.append(file.read(1).mean())
        assert 255 * np.nanmean(image.pixels[band]) == pytest.approx(np.mean(means), abs=1.5)


def test_a_white_orthophoto_in_another_system_is_no_imagery(quirks):
    survey = AirborneSurvey(
        SurveySources([quirks / "reunion_epsg2975.laz"], [quirks / "reunion_white_ortho.tif"])
    )
    assert not survey.imagery.image(survey.footprints[0], 0.2, ["red"]).valid.any()


def test_seven_patches_with_misleading_tags(airborne, tmp_path):
    folder = airborne / "treesatai-aerial"
    images = sorted(folder.rglob("*.tif"))
    arguments = {
        "imagery": images,
        "labels": folder / "patches.gpkg",
        "field": "label",
        "output": tmp_path / "m",
    }
    with pytest.raises(SilvapointError, match="Set 'bands'"):
        species_train(**arguments)
    assert "Abies alba (1)" in str(species_train(**arguments, bands="nir,green,blue,red"))
    options = {
        "imagery": images,
        "bands": "nir,green,blue,red",
        "polygons": folder / "patches.gpkg",
    }
    features = species_classify(
        model=tmp_path / "m", **options, output=tmp_path / "m.gpkg"
    ).features
    assert features.species.tolist() == features.label.tolist()  # it was trained on them
