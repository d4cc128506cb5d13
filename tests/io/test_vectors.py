"""Polygon files as people have them give the right names and outlines, or one message."""

import json

import geopandas as gpd
import pandas as pd
import pyogrio
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from silvapoint import SilvapointError
from silvapoint.io.vectors import read_polygons

CRS = "EPSG:2154"
SQUARE = shapely.box(700_000, 6_600_000, 700_010, 6_600_010)
RING = [[3, 46], [3.001, 46], [3.001, 46.001], [3, 46.001]]


def labels_csv(path, names, heading="WKT", encoding="utf-8"):
    rows = "".join(f'{name},"{SQUARE.wkt}"\n' for name in names)
    path.write_text(f"Espèce,{heading}\n{rows}", encoding)
    return path


def geojson(path, rings, species="oak", kind="Polygon", encoding="utf-8"):
    geometry = {"type": kind, "coordinates": rings}
    feature = {"type": "Feature", "properties": {"species": species}, "geometry": geometry}
    content = {"type": "FeatureCollection", "features": [feature]}
    path.write_text(json.dumps(content, ensure_ascii=False), encoding)
    return path


@pytest.mark.parametrize("heading", ["WKT", "geometry", "wkt_geom"])
def test_a_table_of_labels_has_one_spelling_for_each_name(heading, tmp_path):
    names = ["Chêne", "Che\u0302ne", "CHÊNE", "P. nigra", "P.\u00a0nigra", "NA", "007", "Chene"]
    polygons = read_polygons(labels_csv(tmp_path / "a.csv", names, heading), CRS)
    expected = [*["Chêne"] * 3, "P. nigra", "P. nigra", "NA", "007", "Chene"]
    assert polygons.text("espe\u0300ce").tolist() == expected
    assert shapely.equals(polygons.shapes(polygons.crs), SQUARE).all()


def test_a_table_has_the_system_of_the_file_beside_it_and_outlines_of_any_length(tmp_path):
    crown = SQUARE.centroid.buffer(5, quad_segs=2000)
    (tmp_path / "a.csv").write_text(f"Crowns\nspecies;WKT\noak;{crown.wkt}\nash;\n")
    (tmp_path / "a.prj").write_text(pyproj.CRS(CRS).to_wkt("WKT1_ESRI"))
    polygons = read_polygons(tmp_path / "a.csv")
    assert polygons.crs.to_epsg() == 2154
    assert shapely.area(polygons.shapes(polygons.crs)) == pytest.approx([crown.area, 0])


def test_a_table_in_another_encoding_or_with_cut_outlines_is_refused(tmp_path):
    with pytest.raises(SilvapointError, match="CSV UTF-8"):
        read_polygons(labels_csv(tmp_path / "a.csv", ["Chêne"], encoding="cp1252"), CRS)
    (tmp_path / "a.csv").write_text(f"species;WKT\noak;{SQUARE.wkt}\nash;{SQUARE.wkt[:30]}\n")
    with pytest.raises(SilvapointError, match=r"Line 3: .* not whole WKT"):
        read_polygons(tmp_path / "a.csv", CRS)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1250"])
@pytest.mark.parametrize("declared", [True, False])
def test_a_shapefile_gives_its_names_or_asks_for_its_encoding(encoding, declared, tmp_path):
    table = gpd.GeoDataFrame({"gałąź": ["Dąb"]}, geometry=[SQUARE], crs=CRS)
    table.to_file(tmp_path / "a.shp", encoding=encoding)
    if not declared:
        (tmp_path / "a.cpg").unlink()
    if encoding != "utf-8" and not declared:
        with pytest.raises(SilvapointError, match=r"not UTF-8.* a\.cpg"):
            read_polygons(tmp_path / "a.shp")
        (tmp_path / "a.cpg").write_text("1250")
    assert read_polygons(tmp_path / "a.shp").text("gałąź").tolist() == ["Dąb"]


def test_an_open_ring_is_closed(tmp_path):
    polygons = read_polygons(geojson(tmp_path / "a.geojson", [RING]))
    assert polygons.shapes(polygons.crs)[0].equals(shapely.Polygon(RING))
    (tmp_path / "a.csv").write_text("species;WKT\noak;POLYGON ((0 0, 2 0, 2 2, 0 2))\n")
    assert read_polygons(tmp_path / "a.csv", CRS).table.area.tolist() == [4]


def test_geojson_in_metres_needs_and_takes_a_system(tmp_path):
    path = geojson(tmp_path / "a.geojson", [shapely.get_coordinates(SQUARE).tolist()])
    with pytest.raises(SilvapointError, match="not the longitude and latitude"):
        read_polygons(path)
    polygons = read_polygons(path, CRS)
    assert polygons.shapes(pyproj.CRS(CRS))[0].equals(SQUARE) and polygons.table.crs == CRS


def test_unusable_layers_and_fields_get_a_message(tmp_path):
    with pytest.raises(SilvapointError, match="not UTF-8"):
        read_polygons(geojson(tmp_path / "a.geojson", [RING], "Chêne", encoding="cp1252"))
    with pytest.raises(SilvapointError, match="holds lists"):
        read_polygons(geojson(tmp_path / "a.geojson", [RING], ["oak", "ash"])).text("species")
    pyogrio.write_dataframe(pd.DataFrame({"species": ["oak"]}), tmp_path / "a.gpkg", layer="list")
    for layer, cause in [("list", "without polygons"), ("absent", "cannot be read")]:
        with pytest.raises(SilvapointError, match=cause):
            read_polygons(tmp_path / f"a.gpkg|layername={layer}", CRS)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@given(
    rings=st.recursive(
        st.sampled_from([RING, RING[:2], RING[0], [[float("nan"), 1], *RING], None, "a"]),
        lambda inner: st.lists(inner, max_size=3),
    ),
    kind=st.sampled_from(["Polygon", "MultiPolygon", "LineString", "Point"]),
)
def test_any_geometry_gives_valid_polygons_or_a_message(tmp_path_factory, rings, kind):
    path = geojson(tmp_path_factory.getbasetemp() / "any.geojson", rings, kind=kind)
    try:
        assert shapely.is_valid(read_polygons(path).shapes(pyproj.CRS(CRS))).all()
    except SilvapointError as error:
        assert "any.geojson" in str(error)
