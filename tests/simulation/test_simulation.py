import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

import silvapoint
from silvapoint.labels import Fuel
from silvapoint.simulation.forms import FORMS, draw_form
from silvapoint.simulation.scanner import Scanner, scan
from silvapoint.simulation.shapes import Scene, make_discs, make_rods, rod_volumes
from silvapoint.simulation.trees import grow_tree

ORIGIN = np.zeros((1, 3))


def pole(radius, x=10.0):
    return make_rods(np.array([[[x, 0, -1], [x, 0, 1]]]), np.full((1, 2), radius), Fuel.STEM)


def wall(x, diameter=2.0, fuel=Fuel.CANOPY_FOLIAGE):
    return make_discs(np.array([[x, 0, 0]]), np.array([[1.0, 0, 0]]), np.array([diameter]), fuel)


def scanned(*solids, spacing=0.01, positions=ORIGIN, **errors):
    return scan(np.random.default_rng(0), Scene.of(*solids), positions, Scanner(**errors), spacing)


@pytest.mark.parametrize("x", [10, -10])  # the second lies where azimuth wraps round
def test_a_stem_is_seen_on_its_near_side_at_its_radius(x):
    xyz = scanned(pole(0.2, x)).xyz
    assert np.allclose(np.hypot(xyz[:, 0] - x, xyz[:, 1]), 0.2, atol=1e-4)
    assert np.abs(xyz[:, 0]).max() <= 10.001
    assert len(xyz) == pytest.approx(0.4 * 2 / 0.01**2, rel=0.08)
    assert rod_volumes(pole(0.2))[0] == pytest.approx(np.pi * 0.04 * 2)


@pytest.mark.parametrize("spacing", [0.002, 0.1])
def test_spacing_is_that_at_ten_metres(spacing):
    xyz = scanned(wall(10, 60 * spacing**0.8), spacing=spacing).xyz
    assert np.median(KDTree(xyz).query(xyz, [2])[0]) == pytest.approx(spacing, rel=0.15)


def test_a_leaf_shades_what_is_behind_it_until_another_position_looks():
    assert not (scanned(pole(0.1), wall(5)).fuel_class == Fuel.STEM).any()
    both = scanned(pole(0.1), wall(5), positions=np.array([[0, 0, 0], [20.0, 0, 0]]))
    assert set(both.scan_id[both.fuel_class == Fuel.STEM]) == {2}


def test_a_wide_beam_fattens_twigs():
    thin = scanned(pole(0.003), spacing=0.002).xyz
    wide = scanned(pole(0.003), spacing=0.002, exit_radius=0.01, threshold=0.1).xyz
    assert np.ptp(thin[:, 1]) <= 0.006 < 0.016 < np.ptp(wide[:, 1])


def test_edges_give_mixed_returns_between_two_surfaces():
    def between(resolution):
        x = scanned(wall(10, 0.5), wall(10.2), exit_radius=0.01, resolution=resolution).xyz[:, 0]
        return np.count_nonzero((x > 10.02) & (x < 10.18))

    assert between(0.05) == 0 and between(0.5) > 100


def test_wind_moves_leaves_but_not_stems_and_registration_moves_both():
    def moved(solid, **errors):
        return np.abs(scanned(solid, **errors).xyz - scanned(solid).xyz).mean()

    assert moved(pole(0.3), wind=0.05) < 0.001 < 0.01 < moved(wall(10), wind=0.05)
    assert moved(pole(0.3), registration=0.05) > 0.005


@pytest.mark.parametrize("name", FORMS)
def test_each_form_grows_to_plausible_dimensions(name):
    rng = np.random.default_rng(3)
    form = draw_form(rng, name, height=18)
    truth = grow_tree(rng, form).truth
    assert truth.height_m == pytest.approx(form.height, rel=0.4)
    assert truth.dbh_m == pytest.approx(form.dbh, rel=0.2)
    assert truth.leaf_area_m2 == pytest.approx(form.leaf_area, rel=0.1)
    assert 0.25 < truth.stem_volume_m3 / (np.pi / 4 * truth.dbh_m**2 * form.height) < 0.7
    assert truth.volume_over_10cm_m3 <= truth.volume_over_7cm_m3 < truth.volume_m3


def test_true_dbh_is_what_an_ideal_scan_shows():
    simulation = silvapoint.simulate(
        seed=5, scene="tree", form="fir", leaves=False, scanner="ideal"
    )
    xyz, fields = simulation.cloud.xyz, simulation.cloud.fields
    ring = xyz[(np.abs(xyz[:, 2] - 1.3) < 0.02) & (fields["true_fuel_class"] == Fuel.STEM), :2]
    design = np.column_stack([2 * ring, np.ones(len(ring))])
    x, y, rest = np.linalg.lstsq(design, (ring**2).sum(axis=1))[0]
    assert 2 * np.sqrt(rest + x * x + y * y) == pytest.approx(simulation.trees[0].dbh_m, rel=0.02)
    assert (fields["true_component"] == 1).all()


def test_a_plot_is_written_with_all_its_truth_and_repeats(tmp_path):
    options = {"seed": 2, "spacing": 0.1, "understorey": 1, "scans": 2}
    result = silvapoint.simulate(tmp_path / "a.laz", **options)
    cloud = silvapoint.read_cloud(tmp_path / "a.laz")
    assert set(cloud.fields["true_fuel_class"]) == set(range(1, 9))
    table = pd.read_csv(tmp_path / "a_trees.csv")
    pd.testing.assert_frame_equal(table, result.tree_table, atol=1e-4)
    assert set(cloud.fields["true_tree_id"]) == {0, *table.tree_id}
    assert len((tmp_path / "a_scanners.csv").read_text().splitlines()) == 3
    assert np.allclose(silvapoint.simulate(**options).cloud.xyz, cloud.xyz, rtol=0, atol=1e-9)


def test_an_enormous_scan_is_refused():
    with pytest.raises(silvapoint.SilvapointError, match="million points"):
        silvapoint.simulate(spacing=0.002)
