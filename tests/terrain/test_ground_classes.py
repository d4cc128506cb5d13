import numpy as np
import pytest
from ground_scenes import bank, labels_of, plant, soil


@pytest.fixture(scope="module")
def is_soil(plot):
    return plot.fields["true_component"] == 2


@pytest.mark.parametrize("part", ["3%", "west"])
def test_soil_without_class_2_is_found_as_well_as_without_classes(plot, is_soil, part):
    if part == "west":
        classified = is_soil & (plot.xyz[:, 0] < np.median(plot.xyz[:, 0]))
    else:
        classified = is_soil & (np.random.default_rng(0).random(len(plot)) < 0.03)
    labels, unaided = labels_of(plot.xyz, classified), labels_of(plot.xyz)
    assert labels.used_classes
    assert not unaided.used_classes
    assert labels.is_ground[classified].all()
    assert labels.is_ground[is_soil].mean() > unaided.is_ground[is_soil].mean() - 0.005


def test_a_complete_classification_gains_only_points_at_soil_level(plot, is_soil):
    labels = labels_of(plot.xyz, is_soil)
    assert labels.is_ground[is_soil].all()
    assert np.quantile(labels.height[labels.is_ground & ~is_soil], 0.99) < 0.1


def test_a_class_that_is_no_surface_is_ignored(tree, plot, is_soil):
    assert labels_of(tree.xyz, tree.fields["true_component"] == 0) is None
    labels = labels_of(plot.xyz, plot.fields["true_component"] == 0)
    assert not labels.used_classes
    assert (labels.is_ground == labels_of(plot.xyz).is_ground).all()


def test_strays_of_class_2_in_a_crown_are_not_ground():
    rng = np.random.default_rng(0)
    floor = soil(rng, 4)
    xyz = np.vstack([floor, plant(rng, (0, 0, 0))])
    is_floor = np.arange(len(xyz)) < len(floor)
    classified = is_floor & (rng.random(len(xyz)) < 0.03)
    classified[-5:] = True
    labels = labels_of(xyz, classified)
    assert labels.used_classes
    assert labels.is_ground[is_floor].all()
    assert not labels.is_ground[-5:].any()


def test_without_a_search_only_class_2_is_ground():
    floor = soil(np.random.default_rng(0), 3, 100)
    west = floor[:, 0] < 0
    assert labels_of(floor, search=False) is None
    assert (labels_of(floor, west, search=False).is_ground == west).mean() > 0.999


@pytest.mark.parametrize("search", [True, False])
def test_a_classified_bank_stays_ground(search):
    xyz = np.vstack(bank(np.random.default_rng(0), 78))
    labels = labels_of(xyz, np.ones(len(xyz), bool), search)
    assert labels.used_classes
    assert labels.is_ground.mean() > 0.99
