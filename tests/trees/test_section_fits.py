"""The fits of a single section, against cylinders of known size."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from solids import tube

from silvapoint.trees.stems.moment_fit import fit_by_moments
from silvapoint.trees.stems.point_index import index_points
from silvapoint.trees.stems.sections import is_valid_fit, unfitted
from silvapoint.trees.stems.seeds import fit_seed
from silvapoint.trees.stems.vectors import UP

CENTRE = np.array([1.0, 1.0, 1.0])


@given(st.floats(0.05, 0.5), st.integers(160, 360), st.integers(0, 1000))
def test_a_cylinder_is_recovered_from_one_side_among_outliers(radius, arc, seed):
    bark, _ = tube(CENTRE - UP / 2, CENTRE + UP / 2, radius, arc=arc, seed=seed)
    twigs = CENTRE + np.random.default_rng(seed).uniform(-1, 1, (len(bark) // 2, 3))
    points = index_points(np.vstack([bark, twigs]))
    section = fit_seed(points, CENTRE + np.array([0.1 * radius, 0, 0]), UP, 0.9 * radius, 0.4)
    assert is_valid_fit(section)
    assert section.radius == pytest.approx(radius, rel=0.02)
    assert section.centre[:2] == pytest.approx(CENTRE[:2], abs=0.005)
    assert section.coverage == pytest.approx(arc / 360, abs=0.25)


def test_a_cloud_of_twigs_gives_no_valid_fit():
    twigs = CENTRE + np.random.default_rng(0).uniform(-0.5, 0.5, (20_000, 3))
    assert not is_valid_fit(fit_seed(index_points(twigs), CENTRE, UP, 0.15, 0.4))


@pytest.mark.parametrize("noise", [0.001, 0.01, 0.02])
def test_moments_give_the_radius_of_a_blurred_stem(noise):
    bark, _ = tube(CENTRE - UP, CENTRE + UP, 0.05, noise=noise)
    section = fit_by_moments(index_points(bark), unfitted(CENTRE, UP, 0.04))
    assert section.radius == pytest.approx(0.05, rel=0.08)
