"""Lidar and imagery as users have them give the clean map, or a message."""

import json
import shutil
import struct

import geopandas as gpd
import laspy
import numpy as np
import pyproj
import pytest
import rasterio
import rasterio.merge
import rasterio.shutil
import rasterio.vrt
import shapely

from silvapoint import (
    IncompleteResultError,
    SilvapointError,
    messages,
    read_cloud,
    species_colour,
    write_cloud,
)
from silvapoint.io import Cloud
from silvapoint.io.units import Frame
from silvapoint.species.data import tiles
from silvapoint.species.data.example import CORNER, CRS
from silvapoint.species.data.samples import ReadSettings
from silvapoint.species.data.survey import AirborneSurvey
from silvapoint.species.options import SurveySources


def probabilities(outcome):
    return outcome.features.filter(like="p_").fillna(-1).to_numpy()


def agreement(first, second):
    return (first.features.species.fillna("") == second.features.species.fillna("")).mean()


@pytest.fixture(scope="module")
def ortho(sources):
    """Red, green, blue and infrared of the whole landscape, and their transform."""
    return rasterio.merge.merge(sorted(sources["imagery"].glob("*.tif")))


def write_image(path, values, transform, driver="GTiff", crs=CRS, **options):
    path.parent.mkdir(exist_ok=True)
    shape = values.shape[2], values.shape[1], len(values)
    with rasterio.open(path, "w", driver, *shape, crs, transform, values.dtype, **options) as file:
        file.write(values)
    return path


@pytest.fixture(scope="module")
def points(sources):
    clouds = [read_cloud(path) for path in sorted(sources["lidar"].iterdir())]
    names = ("intensity", "return_number", "number_of_returns", "classification")
    fields = {name: np.concatenate([cloud.fields[name] for cloud in clouds]) for name in names}
    return Cloud(np.vstack([cloud.xyz for cloud in clouds]), fields, frame=clouds[0].frame)


def write_points(path, cloud, rows=slice(None), xyz=None, frame=None):
    fields = {name: values[rows] for name, values in cloud.fields.items()}
    write_cloud(
        path, Cloud((cloud.xyz if xyz is None else xyz)[rows], fields, frame=frame or cloud.frame)
    )
    return path


def test_one_shuffled_file_gives_the_map_of_four_tiles(points, ortho, mapped, classify, tmp_path):
    order = np.random.default_rng(0).permutation(len(points))
    image = write_image(tmp_path / "all.tif", *ortho)
    whole = classify(
        lidar=write_points(tmp_path / "all.laz", points, order), imagery=image, bands="R, G, B, NIR"
    )
    assert np.abs(probabilities(whole) - probabilities(mapped)).max() < 0.01
    assert mapped.features.union_all().covers(shapely.box(*CORNER[:2], *CORNER[:2] + 400))


def test_each_tile_is_read_once(classify, monkeypatch):
    read, original = [], tiles._read_blocks
    monkeypatch.setattr(tiles, "_read_blocks", lambda *a: read.append(a[0].path) or original(*a))
    classify(area="300120,300270,200120,200270")  # where the four tiles meet
    assert len(read) == len(set(read)) == 4


@pytest.mark.slow
def test_a_virtual_point_cloud_and_qgis_copies_count_each_tile_once(
    sources, mapped, classify, tmp_path
):
    folder = shutil.copytree(sources["lidar"], tmp_path / "tiles")
    items = [{"assets": {"data": {"href": f"./tiles/{path.name}"}}} for path in folder.iterdir()]
    (tmp_path / "all.vpc").write_text(json.dumps({"features": items}))
    shutil.copy(folder / "simulated_0_0.laz", folder / "simulated_0_0.copc.laz")
    for lidar in (tmp_path / "all.vpc", folder):
        assert (probabilities(classify(lidar=lidar)) == probabilities(mapped)).all()


def test_links_in_a_virtual_point_cloud_may_be_urls(tmp_path):
    (tmp_path / "my forêt").mkdir()
    files = [
        tmp_path / "my forêt" / name for name in ("a.laz", "b.laz", "c.laz", "d%20.laz", "e.laz")
    ]
    for file in files:
        file.touch()
    links = [
        files[0].as_uri(),
        files[1].as_uri().replace("file://", "file://localhost"),
        "./my%20for%C3%AAt/c.laz",
        "./my forêt/d%20.laz",
        ".\\my forêt\\e.laz",
    ]
    items = [{"assets": {"data": {"href": link}}} for link in links]
    (tmp_path / "all.vpc").write_text(json.dumps({"features": items}))
    assert tiles.tile_paths([tmp_path / "all.vpc"]) == files


def change_box(path, change):
    """Rewrite the header's maximum and minimum of x, y and z."""
    content = bytearray(path.read_bytes())
    struct.pack_into(
        "<6d", content, 179, *change(np.array(struct.unpack_from("<6d", content, 179)))
    )
    path.write_bytes(content)


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda box: box * 0, marks=pytest.mark.slow),
        pytest.param(lambda box: box * np.nan, marks=pytest.mark.slow),
        pytest.param(lambda box: box * [1, 0, 1, 0, 1, 0], marks=pytest.mark.slow),
        pytest.param(lambda box: box + 5000, marks=pytest.mark.slow),
        lambda box: box - [90, 0, 0, 0, 0, 0],
    ],
    ids=["zero", "nan", "no minimum", "elsewhere", "too small"],
)
def test_a_false_box_in_the_header_changes_no_map(change, sources, mapped, classify, tmp_path):
    folder = shutil.copytree(sources["lidar"], tmp_path / "tiles")
    for path in folder.iterdir():
        change_box(path, change)
    assert np.array_equal(probabilities(classify(lidar=folder)), probabilities(mapped))


def test_a_few_points_beyond_the_headers_box_are_reported(points, tmp_path):
    xyz = points.xyz.copy()
    xyz[1000:1003, 0] = xyz[:, 0].max() + 30
    path = write_points(tmp_path / "a.laz", points, xyz=xyz)
    change_box(path, lambda box: box - [30, 0, 0, 0, 0, 0])
    patch = np.array([shapely.box(*CORNER[:2], *CORNER[:2] + 50)])
    with messages.collected(pass_on=False) as told:
        list(
            AirborneSurvey(SurveySources([path])).map(
                id, patch, ReadSettings(True, [], 0.5), lambda *_: None
            )
        )
    assert "a.laz: 3 points lie outside" in told[0].text


JPEG = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}


@pytest.mark.parametrize("padding", [0, 255])
@pytest.mark.parametrize("pixel_size", [0.2, 0.4])
def test_a_compressed_collar_gives_way_to_the_next_sheet(padding, pixel_size, tmp_path):
    row, column = np.indices((300, 300))
    noise = np.random.default_rng(0).normal(0, 10, row.shape)
    forest = (np.array([90, 130, 80])[:, None, None] + noise).astype(np.uint8)
    transform = rasterio.Affine(0.2, 0, CORNER[0], 0, -0.2, CORNER[1] + 60)
    collared = np.where(column < 100 + row / 3, forest, np.uint8(padding))
    write_image(tmp_path / "a.tif", collared, transform, **JPEG)
    write_image(tmp_path / "b.tif", forest, transform, **JPEG)
    imagery = AirborneSurvey(SurveySources(imagery=[tmp_path])).imagery
    for west in range(0, 60, 4):  # some of these windows hold only the collar's blurred edge
        window = shapely.box(CORNER[0] + west, CORNER[1], CORNER[0] + west + 4, CORNER[1] + 60)
        green = imagery.image(window, pixel_size, imagery.bands).pixels[2] * 255
        assert (np.abs(green - padding) > 30).all()


def test_shadows_in_a_compressed_image_are_kept(tmp_path):
    values = np.full((3, 128, 128), 120, np.uint8)
    values[:, 20:80, 20:80], values[:, 40:48, 40:48] = 15, 2
    transform = rasterio.Affine(0.2, 0, CORNER[0], 0, -0.2, CORNER[1])
    path = write_image(tmp_path / "a.tif", values, transform, **JPEG)
    imagery = AirborneSurvey(SurveySources(imagery=[path])).imagery
    pixels = imagery.image(imagery.footprints[0], 0.2, imagery.bands).pixels[1:]
    with rasterio.open(path) as file:
        assert np.array_equal(np.isnan(pixels[0]), ~file.read().any(axis=0))


@pytest.mark.slow
def test_labels_and_imagery_in_other_systems_are_reprojected(
    labels, ortho, train, default_accuracy, classify, mapped, tmp_path
):
    gpd.read_file(labels["labels"]).to_crs(4326).to_file(tmp_path / "degrees.geojson")
    assert train(labels=tmp_path / "degrees.geojson").accuracy == default_accuracy
    with (
        rasterio.open(write_image(tmp_path / "utm.tif", *ortho)) as file,
        rasterio.vrt.WarpedVRT(file, crs="EPSG:3857") as warped,
    ):
        rasterio.shutil.copy(warped, tmp_path / "mercator.tif")
    assert agreement(classify(imagery=tmp_path / "mercator.tif", bands="r,g,b,nir"), mapped) > 0.93


def test_a_missing_coordinate_system_is_never_guessed(points, classify, mapped, tmp_path):
    bare = write_points(tmp_path / "bare.laz", points, frame=Frame())
    with pytest.raises(SilvapointError, match=r"bare\.laz: It has no coordinate system"):
        classify(lidar=bare)
    spelled = pyproj.CRS(CRS).to_wkt("WKT1_ESRI")
    assert agreement(classify(lidar=bare, crs=spelled), mapped) == 1
    with pytest.raises(SilvapointError, match=r"imagery \(x .*\) and the lidar \(x .*\) do not"):
        classify(lidar=bare, crs="EPSG:32633")


@pytest.mark.slow
def test_heights_in_feet_are_converted(points, classify, mapped, tmp_path):
    feet = points.xyz / [1, 1, 1200 / 3937]
    path = write_points(
        tmp_path / "feet.laz", points, xyz=feet.round(3), frame=Frame.of_crs(CRS + "+6360")
    )
    assert agreement(classify(lidar=path), mapped) > 0.98


@pytest.mark.slow
def test_lidar_without_ground_points_still_works(points, classify, mapped, tmp_path):
    unclassified = points.with_fields({"classification": np.ones(len(points), np.uint8)})
    assert (
        agreement(classify(lidar=write_points(tmp_path / "raw.laz", unclassified)), mapped) > 0.93
    )


def test_infrared_tagged_as_alpha_hides_nothing(ortho, tmp_path):
    values = ortho[0].copy()
    values[3, ::2] = 0
    path = write_image(tmp_path / "tagged.tif", values, ortho[1])
    with rasterio.open(path) as file:
        assert file.colorinterp[3].name == "alpha"
    with pytest.raises(SilvapointError, match="4 bands and does not say which is which"):
        AirborneSurvey(SurveySources(imagery=[path]))
    imagery = AirborneSurvey(SurveySources(imagery=[path], bands="red,green,blue,nir")).imagery
    image = imagery.image(imagery.footprints[0], 0.5, imagery.bands)
    assert (np.round(image.pixels * 255) == values[[3, 0, 1, 2]]).all()


@pytest.mark.parametrize("saved_as", ["uint16", "float", "finer", "jp2", "vrt", "two products"])
def test_the_same_scene_saved_differently_gives_the_same_map(
    saved_as, ortho, classify, mapped_from_imagery, tmp_path
):
    (values, transform), path, bands = ortho, tmp_path / "images/a.tif", "red,green,blue,nir"
    if saved_as == "uint16":
        write_image(path, values.astype(np.uint16) * 257, transform)
    elif saved_as == "float":
        write_image(path, values / np.float32(255), transform)
    elif saved_as == "finer":
        write_image(path, values.repeat(2, 1).repeat(2, 2), transform * transform.scale(0.5))
    elif saved_as == "jp2":
        write_image(path.with_suffix(".JP2"), *ortho, "JP2OpenJPEG", reversible=True, quality=100)
    elif saved_as == "vrt":
        path.parent.mkdir()
        rasterio.shutil.copy(
            write_image(tmp_path / "a.tif", *ortho), path.with_suffix(".vrt"), "VRT"
        )
    else:
        write_image(path, values[:3], transform)
        write_image(path.with_name("a-IRC-E080.tif"), values[[3, 0, 1]], transform)
        bands = None
    assert (
        np.abs(
            probabilities(classify("imagery", imagery=path.parent, bands=bands))
            - probabilities(mapped_from_imagery)
        ).max()
        < 0.01
    )


def test_unsuitable_inputs_are_refused(ortho, points, classify, tmp_path):
    values, transform = ortho
    coarse = write_image(
        tmp_path / "coarse.tif", values[:, ::4, ::4], transform * transform.scale(4)
    )
    for changes, cause in [
        ({"imagery": coarse, "bands": "r,g,b,nir"}, "2 m pixels, but the model was trained on 0.5"),
        ({"imagery": write_image(tmp_path / "rgb.tif", values[:3], transform)}, "that has nir"),
        ({"imagery": None}, "trained with imagery"),
        (
            {"lidar": write_points(tmp_path / "thin.laz", points, slice(0, None, 7))},
            "returns per m",
        ),
        ({"patch_size": 5}, "suits 15 to 60 m"),
    ]:
        with pytest.raises(SilvapointError, match=cause):
            classify(**changes)
    assert not list(tmp_path.glob("*map*")) + list(tmp_path.glob(".*"))


def test_denser_lidar_is_thinned_to_the_models_density(sources):
    patch = np.array([shapely.box(*CORNER[:2], *CORNER[:2] + 50)])
    survey, read_settings = (
        AirborneSurvey(SurveySources([sources["lidar"]])),
        ReadSettings(True, [], 0.5, max_density=1),
    )
    [(_, sample)] = survey.map(lambda sample: sample, patch, read_settings, lambda *_: None)
    assert (
        len(sample.returns.points) == pytest.approx(2500, rel=0.06) and sample.returns.density > 2.5
    )


def test_bad_and_tiny_tiles_are_listed_and_lose_nothing_else(
    sources, points, mapped, classify, tmp_path
):
    folder = shutil.copytree(sources["lidar"], tmp_path / "tiles")
    truncated = folder / "simulated_1_1.laz"
    truncated.write_bytes(truncated.read_bytes()[:100_000])
    (folder / "zero.laz").touch()
    for count in (0, 1, 11):
        write_points(folder / f"{count}.laz", points, slice(count), points.xyz - [100, 0, 0])
    with pytest.raises(IncompleteResultError) as failure:
        classify(lidar=folder)
    outcome = failure.value.result
    assert {path.name for path in outcome.skipped} == {"simulated_1_1.laz", "zero.laz", "0.laz"}
    assert "simulated_1_1.laz" in str(outcome)
    features = outcome.features.set_index(outcome.features.geometry.to_wkt())
    before = mapped.features.set_index(mapped.features.geometry.to_wkt())
    lost = shapely.box(*CORNER[:2] + 200, *CORNER[:2] + 400)
    safe = before.index[~before.intersects(lost)]
    assert features.species[safe].equals(before.species[safe])
    void = features[features.within(lost) | (features.bounds.maxx <= CORNER[0])]
    assert len(void) > 30 and set(void.status) == {"empty"} and void.species.isna().all()


@pytest.mark.parametrize("point_format", [1, 6])
def test_points_take_the_colour_of_their_pixel(point_format, sources, ortho, tmp_path):
    las = laspy.convert(
        laspy.read(sources["lidar"] / "simulated_1_0.laz"), point_format_id=point_format
    )
    angle = "scan_angle" if point_format == 6 else "scan_angle_rank"
    las[angle] = np.arange(len(las.points)) % 20
    las.write(tmp_path / "in.laz")
    species_colour(
        lidar=tmp_path / "in.laz", imagery=sources["imagery"], output=tmp_path / "out.laz"
    )
    out = laspy.read(tmp_path / "out.laz")
    column, row = ((las.xyz[:, :2] - CORNER[:2] - [0, 400]) // [0.5, -0.5]).astype(int).T
    inside = row < 800
    for band, plane in zip(("red", "green", "blue", "nir"), ortho[0], strict=True):
        assert (out[band][inside] // 256 == plane[row[inside], column[inside]]).all()
    assert all(np.array_equal(out[name], las[name]) for name in las.point_format.dimension_names)
