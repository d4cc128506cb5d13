"""Fuel classes, metrics and exports, against plots whose truth is known."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import FortranFile, netcdf_file
from solids import tube

import silvapoint
from silvapoint import SilvapointError
from silvapoint.fuel.metrics import canopy_base_and_density
from silvapoint.io import Cloud
from silvapoint.io.units import Frame
from silvapoint.labels import Fuel
from silvapoint.simulation import floor
from silvapoint.simulation.scanner import Scanner, scan
from silvapoint.simulation.shapes import Scene, blade_areas, make_discs

MAP_ORIGIN = np.array([512_300.0, 5_412_300.0, 300.0])
SLOPE = 0.4


def rows(path):
    with path.open(encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def on_slope(xyz):
    return xyz + np.outer(xyz[:, 0] * SLOPE, [0, 0, 1])


@pytest.fixture(scope="module")
def built():
    """A plot of 20 by 12 m that rises eastward, with its only crown in the north-west."""
    rng = np.random.default_rng(0)
    ground = np.column_stack([rng.random((150_000, 2)) * [20, 12], np.zeros(150_000)])
    shadow = (np.abs(ground[:, 0] - 17) < 1.5) & (np.abs(ground[:, 1] - 9) < 1.5)
    log = tube([8, 2, 3.36], [13, 3, 5.36], 0.15)
    parts = {
        Fuel.GROUND: (on_slope(ground[~shadow]), 2),
        Fuel.STEM: (tube([2, 9, 0.8], [5, 9, 11], 0.2, 0.1)[0], 1),
        Fuel.CANOPY_FOLIAGE: (on_slope(rng.random((60_000, 3)) * [4, 4, 4] + [2, 7, 7]), 0),
        Fuel.SURFACE_FOLIAGE: (on_slope(rng.random((9000, 3)) * [2, 2, 0.6] + [16, 1, 0.05]), 0),
        Fuel.COARSE_DEBRIS: (np.vstack([log[0], tube([10, 8, 4.1], [10, 8, 4.7], 0.2)[0]]), 1),
        Fuel.FINE_DEBRIS: (on_slope(tube([4, 2, 0.08], [6, 3, 0.08], 0.012, spacing=0.005)[0]), 1),
    }
    sizes = [len(xyz) for xyz, _ in parts.values()]
    fields = {
        "true_fuel_class": np.repeat(list(parts), sizes).astype("i1"),
        "component": np.repeat([code for _, code in parts.values()], sizes).astype("i1"),
    }
    xyz = np.concatenate([xyz for xyz, _ in parts.values()]) + MAP_ORIGIN
    return Cloud(xyz, fields, frame=Frame.of_crs("EPSG:25832")), log[1] + np.pi * 0.04 * 0.6


@pytest.fixture(scope="module")
def written(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuels")
    return silvapoint.fuels(built[0], folder, litter_load=0.5, live_moisture=90), folder


def test_a_leaning_stem_a_log_and_a_stump_on_a_slope(built, written):
    result, folder = written
    scores = silvapoint.evaluate(
        folder / "points.laz", "true_fuel_class", folder / "e.html"
    ).overall
    assert all(score.iou > 0.93 for score in scores.classes.values() if score.points), (
        scores.classes
    )
    assert "Fuel class accuracy" in (folder / "e.html").read_text()
    plot = result.metrics.plot
    assert plot["area_m2"] == 240
    assert plot["log_volume_m3_ha"] * 0.024 == pytest.approx(built[1], rel=0.05)
    assert plot["canopy_base_height_m"] == pytest.approx(7, abs=0.8)
    assert plot["canopy_height_m"] == pytest.approx(11, abs=0.3)
    assert plot["canopy_cover"] == pytest.approx(16 / 240, rel=0.2)
    assert result.metrics.maps["surface_fuel_depth_m"][1:3, 16:18] == pytest.approx(0.7, abs=0.1)


def test_rasters_are_north_up_and_a_shadow_is_not_empty(written):
    with rasterio.open(written[1] / "rasters/canopy_height.tif") as raster:
        crown, open_sky = raster.sample(MAP_ORIGIN[:2] + np.array([[4, 9.5], [4, 2.5]]))
        assert raster.crs.to_epsg() == 25832 and crown > 10 and open_sky == 0
    with rasterio.open(written[1] / "rasters/load_surface_foliage.tif") as raster:
        shadow, bare, grass = raster.sample(MAP_ORIGIN[:2] + np.array([[17, 9], [9, 6], [17, 2]]))
        assert np.isnan(shadow) and bare == 0 and grass > 0
    assert float(rows(written[1] / "fuels.csv")[3]["filled_kg"]) > 0


def record(path, shape):
    with FortranFile(path) as file:
        return file.read_reals("f4").reshape(shape)


def test_quicfire_grids_are_the_right_way_round_and_hold_the_mass(written):
    folder = written[1]
    size = dict(
        line.split()[:2] for line in (folder / "quicfire/grid.txt").read_text().splitlines()[2:]
    )
    shape = [int(size[axis]) for axis in ("nz", "ny", "nx")]
    assert shape[1:] == [12, 20]
    density, moisture, depth, scale = (
        record(folder / f"quicfire/trees{name}.dat", shape)
        for name in ("rhof", "moist", "fueldepth", "ss")
    )
    assert density[14:22, 7:11, 2:6].sum() == pytest.approx(density[4:].sum(), rel=0.05)
    assert np.unravel_index(density[1].argmax(), (12, 20)) in [
        (y, x) for y in (1, 2) for x in (16, 17)
    ]
    total = sum(float(row["in_quicfire_kg"]) for row in rows(folder / "fuels.csv"))
    assert density.sum() * 0.5 == pytest.approx(total, rel=1e-4)
    assert moisture[18, 9, 4] == pytest.approx(0.9) and moisture[0, 6, 0] == pytest.approx(0.06)
    assert depth[0].min() == pytest.approx(0.06) and not depth[1:].any()
    assert scale[0, 6, 0] == pytest.approx(0.0005) and np.array_equal(scale > 0, density > 0)
    topography = record(folder / "quicfire/topo.dat", shape[1:])
    assert topography[5] == pytest.approx(300 + SLOPE * (np.arange(20) + 0.5), abs=0.1)


def test_fds_and_netcdf_hold_the_mass_of_each_class(written):
    folder = written[1]
    snippet = (folder / "fds/fuels.fds").read_text()
    with netcdf_file(folder / "voxels.nc", mmap=False) as voxels:
        for row in rows(folder / "fuels.csv"):
            name, mass = row["fuel"], float(row["mass_kg"])
            assert voxels.variables[name][:].sum(dtype=float) * 0.5 == pytest.approx(mass, rel=1e-4)
            assert (f"'{name}.bdf'" in snippet) == (mass > 0)
            if mass:
                with FortranFile(folder / f"fds/{name}.bdf") as file:
                    faces, sides, [count] = file.read_reals(), file.read_reals(), file.read_ints()
                    cells = np.array(
                        [[*file.read_reals(), *file.read_reals()] for _ in range(count)]
                    )
                assert cells[:, 3].sum() * sides.prod() == pytest.approx(mass, rel=1e-4)
                assert np.allclose(cells[:, :3].min(axis=0) - sides / 2, faces[::2])
                if name == "canopy_foliage":
                    centre = np.average(cells[:, :3], axis=0, weights=cells[:, 3])
                    assert centre == pytest.approx([4, 9, 9 + 3.5 * SLOPE], abs=0.4)


@given(st.integers(2, 30), st.integers(4, 20), st.floats(0.001, 1))
def test_the_canopy_base_and_bulk_density_of_an_even_crown(below, depth, density):
    profile = np.concatenate([np.zeros(below), np.full(depth, density), np.zeros(3)])
    [base], [bulk] = canopy_base_and_density(profile[:, None], 0.5)
    assert bulk == pytest.approx(density) and below / 2 - 0.76 < base < below / 2


@pytest.fixture(scope="module")
def even_foliage():
    """Leaves spread at random in a slab, scanned from three places, and their area."""
    rng = np.random.default_rng(1)
    centre = rng.random((40_000, 3)) * [8, 8, 4] + [-4, -4, 5]
    leaves = make_discs(
        centre, rng.normal(size=centre.shape), np.full(len(centre), 0.06), Fuel.CANOPY_FOLIAGE
    )
    scene = Scene.of(leaves, floor.soil(floor.Relief.draw(rng, 0), 20))
    positions = np.array([[0, 0, 1.5], [5, 2, 1.5], [-4, -3, 1.5]])
    returns = scan(rng, scene, positions, Scanner(), 0.06)
    fields = {"component": returns.component, "scan_id": returns.scan_id}
    return Cloud(returns.xyz, fields, scanners=positions), blade_areas(leaves).sum()


def leaf_area(cloud, **options):
    plot = silvapoint.fuels(cloud, clumping=1, **options).metrics.plot
    return plot["leaf_area_index"] * plot["area_m2"]


def part(cloud, kept):
    fields = {name: values[kept] for name, values in cloud.fields.items()}
    return replace(cloud, xyz=cloud.xyz[kept], stored=fields)


def test_rays_give_the_leaf_area_whatever_the_number_of_scans_and_points(even_foliage):
    cloud, area = even_foliage
    assert leaf_area(cloud) == pytest.approx(area, rel=0.08)
    assert leaf_area(part(cloud, cloud.fields["scan_id"] == 2)) == pytest.approx(area, rel=0.1)
    half = np.random.default_rng(0).random(len(cloud)) < 0.5
    assert leaf_area(part(cloud, half)) == pytest.approx(area, rel=0.08)


def test_without_rays_thinning_and_doubling_leave_the_leaf_area(even_foliage):
    cloud = replace(even_foliage[0], scanners=None)
    fifth = np.random.default_rng(0).random(len(cloud)) < 0.2
    for kept in (fifth, np.arange(2 * len(cloud)) // 2):
        assert leaf_area(part(cloud, kept)) == pytest.approx(leaf_area(cloud), rel=0.06)


def test_a_table_of_scanners_as_people_save_it(even_foliage, tmp_path):
    cloud, table = even_foliage[0], tmp_path / "scanners.csv"
    bare = replace(cloud, scanners=None)
    table.write_text(
        "Positions\n\nScan ID;X (m);Y (m);Z (m)\n3;-4;-3;1,5\n1;0;0;1,5\n;;;\n2;5;2;1,5\n"
    )
    assert leaf_area(bare, scanners=table) == pytest.approx(leaf_area(cloud), rel=1e-4)
    for text, cause in [
        ("scan_id,x,y,z\n1,0,0,1.5\n2,5,2,1.5\n", "scan 3, which has no scanner position"),
        ("x,y,z\n500000,0,1\n", "cloud's coordinates"),
        ("x,y,z\n0,0,high\n", "'high' in the column 'z'"),
        ("x,y\n0,0\n", "needs the columns"),
    ]:
        table.write_text(text)
        with pytest.raises(SilvapointError, match=cause):
            silvapoint.fuels(bare, scanners=table)


@pytest.mark.slow
def test_a_simulated_plot_through_the_segmentation():
    cloud = silvapoint.simulate(seed=103, plot_size=14, slope=20, spacing=0.07).cloud
    labelled = cloud.with_fields({"fuel_class": silvapoint.fuels(cloud.xyz).fuel_class})
    classes = silvapoint.evaluate(labelled, "true_fuel_class").overall.classes
    least = {"stem": 0.9, "canopy_foliage": 0.8, "surface_foliage": 0.75, "coarse_debris": 0.7}
    assert all(classes[name].iou > iou for name, iou in least.items()), classes


def test_without_ground_the_surface_is_unknown_and_strays_and_fine_grids_cost_nothing(built):
    cloud = built[0]
    result = silvapoint.fuels(part(cloud, np.isin(cloud.fields["true_fuel_class"], (2, 4))))
    assert "no ground" in result.notes[0] and np.isnan(result.metrics.plot["surface_fuel_depth_m"])
    stray = part(cloud, np.arange(-1, len(cloud)))
    stray.xyz[0] += [900, 700, 400]
    assert silvapoint.fuels(stray).metrics.plot["area_m2"] == 240
    wide = part(cloud, np.arange(len(cloud)))
    wide.xyz[::2, 0] += 900
    with pytest.raises(SilvapointError, match="Raise 'cell_size'"):
        silvapoint.fuels(wide, cell_size=0.1)
