"""Any valid coordinate system reaches every output as the same horizontal system."""

import geopandas as gpd
import laspy
import numpy as np
import pyogrio
import pyproj
import pytest
import rasterio
from samples import add_geo_keys, las_of

import silvapoint
from silvapoint import read_cloud, write_cloud
from silvapoint.errors import SilvapointWarning
from silvapoint.io import Cloud
from silvapoint.io.crs import map_crs
from silvapoint.io.geopackage import write_geopackage
from silvapoint.io.points.copc import write_copc
from silvapoint.io.rasters import writing_geotiff
from silvapoint.io.units import Frame, metres_per_unit

XYZ = np.array([[500_000.0, 4_000_000, 10], [500_010, 4_000_020, 30]])
CUSTOM = pyproj.CRS("+proj=tmerc +lat_0=1 +lon_0=13.3 +k=0.9999 +x_0=400000 +ellps=GRS80")
SYSTEMS = {
    "plain": pyproj.CRS(2154),
    "northing first": pyproj.CRS(31467),
    "3D projected": pyproj.CRS(32616).to_3d(),
    "3D in feet": pyproj.CRS(2227).to_3d(),
    "3D custom": CUSTOM.to_3d(),
    "compound": pyproj.CRS("EPSG:26910+6360"),
    "bound": pyproj.CRS("+proj=utm +zone=33 +ellps=bessel +towgs84=598,73,418,0.2,0.04,-2.4,6.7"),
    "bound 3D": pyproj.CRS("+proj=utm +zone=33 +ellps=intl +towgs84=-87,-98,-121").to_3d(),
    "engineering": pyproj.CRS('LOCAL_CS["Plot 7",LOCAL_DATUM["Peg",0],UNIT["metre",1]]'),
    "engineering 3D": pyproj.CRS(
        'ENGCRS["Scanner",EDATUM["Tripod"],CS[Cartesian,3],AXIS["x",east],AXIS["y",north],'
        'AXIS["z",up],LENGTHUNIT["metre",1]]'
    ),
    "WKT2 only": pyproj.CRS(6247),
    "WKT2 only 3D": pyproj.CRS(6247).to_3d(),
    "WKT2 only custom": pyproj.CRS("+proj=col_urban +lat_0=4 +lon_0=-73 +h_0=900 +ellps=GRS80"),
    "custom": CUSTOM,
    "non-ASCII": pyproj.CRS(CUSTOM.to_wkt().replace("unknown", "Forêt 森林 Ødegård", 1)),
}


def assert_same_horizontally(found, expected):
    found, expected = pyproj.CRS(found).to_2d(), expected.to_2d()
    if expected.is_engineering:
        assert (found.is_engineering, found.name) == (True, expected.name)
        return
    places = [
        pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*XYZ[0, :2])
        for crs in (found, expected)
    ]
    assert places[0] == pytest.approx(places[1], abs=1e-8)


@pytest.mark.parametrize("system", SYSTEMS)
@pytest.mark.parametrize("name", ["a.las", "a.ply", "a.copc.laz"])
def test_clouds_keep_their_system_and_units(tmp_path, system, name):
    cloud = Cloud(XYZ, frame=Frame.of_crs(SYSTEMS[system]))
    if "copc" in name:
        with (tmp_path / name).open("w+b") as stream:
            write_copc(stream, cloud)
    else:
        write_cloud(tmp_path / name, cloud)
    frame = read_cloud(tmp_path / name).frame
    assert_same_horizontally(frame.wkt, SYSTEMS[system])
    assert frame.horizontal == pytest.approx(cloud.frame.horizontal)
    assert frame.vertical == pytest.approx(cloud.frame.vertical)


@pytest.mark.parametrize("system", SYSTEMS)
def test_geopackages_keep_the_system(tmp_path, system):
    crs = map_crs(Frame.of_crs(SYSTEMS[system]).wkt)
    table = gpd.GeoDataFrame(geometry=gpd.points_from_xy(*XYZ.T[:2]), crs=crs)
    write_geopackage(tmp_path / "a.gpkg", "trees", table)
    assert_same_horizontally(pyogrio.read_info(tmp_path / "a.gpkg")["crs"], SYSTEMS[system])


@pytest.mark.parametrize("system", SYSTEMS)
def test_geotiffs_keep_the_system(tmp_path, system):
    crs = map_crs(Frame.of_crs(SYSTEMS[system]).wkt)
    place = {"crs": crs, "transform": rasterio.Affine.scale(2, -2)}
    with writing_geotiff(tmp_path / "a.tif", (1, 1), "uint8", **place) as raster:
        raster.write(np.ones((1, 1), np.uint8), 1)
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert_same_horizontally(raster.crs.to_wkt(version="WKT2_2019"), SYSTEMS[system])


@pytest.mark.parametrize("system", ["bound 3D", "WKT2 only 3D", "engineering 3D"])
@pytest.mark.slow
def test_tree_maps_and_fuel_rasters_get_the_clouds_system(tree, tmp_path, system):
    cloud = Cloud(tree.xyz + XYZ[0], frame=Frame.of_crs(SYSTEMS[system]))
    silvapoint.qsm(cloud, tmp_path / "trees")
    silvapoint.fuels(cloud, tmp_path / "fuels")
    crs = pyogrio.read_info(tmp_path / "trees/trees.gpkg", layer="trees")["crs"]
    assert_same_horizontally(crs, SYSTEMS[system])
    with rasterio.open(tmp_path / "fuels/rasters/terrain.tif") as raster:
        assert_same_horizontally(raster.crs.to_wkt(version="WKT2_2019"), SYSTEMS[system])


def test_a_real_tree_with_ellipsoidal_heights_is_mapped(scans, tmp_path):
    silvapoint.qsm(scans / "trees-unlabelled/rtlsdeep_c1.laz", tmp_path)
    crs = pyogrio.read_info(tmp_path / "trees.gpkg", layer="trees")["crs"]
    assert_same_horizontally(crs, pyproj.CRS(32616))


def test_a_system_named_in_a_windows_encoding_is_read(tmp_path):
    wkt = CUSTOM.to_wkt("WKT1_GDAL").replace("unknown", "Forêt", 1)
    las = las_of(XYZ)
    las.vlrs.append(laspy.VLR("LASF_Projection", 2112, record_data=wkt.encode("cp1252")))
    las.write(tmp_path / "a.las")
    assert_same_horizontally(read_cloud(tmp_path / "a.las").frame.wkt, CUSTOM)


def test_a_projection_spelled_out_in_geotiff_keys_is_read(tmp_path):
    las = las_of(XYZ, 1, "1.2")
    add_geo_keys(las, {1024: 1, 2048: 4269, 3072: 32767, 3074: 32767, 3075: 1, 3076: 9002})
    parameters = {3080: -93.5, 3081: 30.0, 3082: 600_000.0, 3083: 0.0, 3092: 0.9999}
    directory = las.vlrs[0]
    for place, key in enumerate(parameters):
        directory.geo_keys.append(laspy.vlrs.known.GeoKeyEntryStruct(key, 34736, 1, place))
    directory.geo_keys_header.number_of_keys = len(directory.geo_keys)
    doubles = np.array(list(parameters.values())).tobytes()
    las.vlrs.append(laspy.VLR("LASF_Projection", 34736, record_data=doubles))
    las.write(tmp_path / "a.las")
    frame = read_cloud(tmp_path / "a.las").frame
    expected = "+proj=tmerc +lon_0=-93.5 +lat_0=30 +x_0=182880 +k=0.9999 +datum=NAD83 +units=ft"
    assert_same_horizontally(frame.wkt, pyproj.CRS(expected))
    assert (frame.horizontal, frame.geographic) == (0.3048, False)


def test_an_unreadable_system_is_reported_and_its_feet_are_kept(tmp_path):
    las = las_of(XYZ)
    las.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr('PROJCS["x",UNIT["foot"'))
    las.write(tmp_path / "a.las")
    with pytest.warns(SilvapointWarning, match="coordinate system"):
        assert read_cloud(tmp_path / "a.las").frame == Frame(horizontal=0.3048)


@pytest.mark.parametrize("name", ["b.laz", "b.ply", "b.csv", "b.xyz", "b.pts"])
@pytest.mark.parametrize(
    ("headings", "metres"),
    [
        ("X (ft),Y (ft),Z (ft)", [0.3048] * 3),
        ("x_mm,y_mm,z_m", [0.001, 0.001, 1]),
        ("x,y,z", [1] * 3),
    ],
)
def test_units_in_a_text_header_outlast_every_format(tmp_path, name, headings, metres):
    (tmp_path / "a.csv").write_text(f"{headings}\n1.5,2.5,3.5\n4.5,5.5,6.5\n")
    write_cloud(tmp_path / name, read_cloud(tmp_path / "a.csv"))
    cloud = read_cloud(tmp_path / name)
    assert metres_per_unit(cloud.xyz, cloud.frame) == pytest.approx(metres)
    assert cloud.xyz[0] == pytest.approx([1.5, 2.5, 3.5])
