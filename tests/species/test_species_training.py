import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from silvapoint import SilvapointError, segment
from silvapoint.species.accuracy import overall_scores
from silvapoint.species.data.patches import cut_into_patches
from silvapoint.species.models import kernels
from silvapoint.species.models.fitting import fit_inverse_temperature
from silvapoint.species.models.methods import METHODS
from silvapoint.species.models.model_file import load_species_model
from silvapoint.species.models.splits import stratified_group_split, within_cap


@pytest.fixture
def relabelled(labels, tmp_path):
    def write(name="labels.gpkg", **fields):
        gpd.read_file(labels["labels"]).assign(**fields).to_file(tmp_path / name)
        return tmp_path / name

    return write


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 30)), min_size=1), st.integers(1, 6))
def test_groups_stay_whole_and_no_part_is_needlessly_empty(samples, parts):
    labels, groups = np.transpose(samples)
    part = stratified_group_split(labels, groups, [1] * parts, 0)
    assert len(set(zip(groups, part, strict=True))) == len(set(groups))
    assert len(set(part)) == min(parts, len(set(groups)))


def test_each_class_is_split_70_15_15():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(300), rng.integers(1, 40, 300))
    labels = np.digitize(groups, [200, 270])
    part = stratified_group_split(labels, groups, [0.7, 0.15, 0.15], 0)
    for label in range(3):
        shares = np.bincount(part[labels == label]) / (labels == label).sum()
        assert shares == pytest.approx([0.7, 0.15, 0.15], abs=0.02)


@given(st.lists(st.integers(0, 5), min_size=1), st.integers(1, 4))
def test_the_cap_keeps_as_many_as_it_may(polygon_ids, cap):
    polygon_ids = np.array(polygon_ids)
    kept = np.bincount(polygon_ids, within_cap(polygon_ids, cap, 0))
    assert (kept == np.minimum(np.bincount(polygon_ids), cap)).all()


def test_patches_lie_wholly_inside_and_a_small_polygon_is_one():
    stand = shapely.box(-10, -10, 160, 120).difference(shapely.box(60, 60, 70, 70))
    crown = shapely.Point(500, 500).buffer(3)
    patches, polygon_ids = cut_into_patches(np.array([stand, crown]), 50)
    assert polygon_ids.tolist() == [0] * 5 + [1] and patches[-1] == crown
    assert shapely.covers(stand, patches[:5]).all() and (shapely.area(patches[:5]) == 2500).all()


def test_scores_by_hand_with_a_patch_that_has_no_species():
    scores = overall_scores(["a", "b"], np.array([0, 0, 0, 0, 1]), np.array([0, 0, 1, -1, 1]))
    assert (scores.overall_accuracy, scores.coverage, scores.miou) == (0.6, 0.8, 0.5)
    assert scores.weighted_precision == pytest.approx(0.9)
    assert scores.macro_f1 == pytest.approx(2 / 3)


def test_calibration_recovers_a_known_temperature():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(5000, 4))
    labels = (3 * scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    assert fit_inverse_temperature(scores, labels) == pytest.approx(3, rel=0.08)


def test_landmarks_approximate_the_exact_fit(monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=900)
    z = rng.normal(size=(900, 8)) + np.eye(3, 8)[labels]
    arguments = z, np.repeat(["lidar", "imagery"], 4), labels, 3
    exact = kernels.KernelRidgeEnsemble.fit(*arguments)
    monkeypatch.setattr(kernels, "MAX_LANDMARKS", 200)
    monkeypatch.setattr(kernels, "ROWS_AT_ONCE", 256)
    rough = kernels.KernelRidgeEnsemble.fit(*arguments)
    assert (
        len(rough.landmarks[0]) == 200 and np.abs(rough.scores(z) - exact.scores(z)).mean() < 0.02
    )


def test_the_report_and_the_model_record_what_they_should(models):
    report = json.loads(models["both"].with_suffix(".json").read_text())
    assert (
        report["overall"]["overall_accuracy"]
        > 0.85
        > 0.5
        > report["beside"]["Majority class"]["overall_accuracy"]
    )
    assert "fewer than 5 independent groups" in models["both"].with_suffix(".html").read_text(
        "utf-8"
    )
    model = load_species_model(models["both"])
    assert model.classes == ["Beech", "Scots pine", "Spruce"] and model.patch_size == 30
    assert (model.read_settings.bands, model.read_settings.pixel_size) == (
        ["nir", "red", "green", "blue"],
        0.5,
    )
    assert 3 < model.read_settings.max_density < 6


@pytest.mark.slow
def test_labels_that_differ_in_case_or_spaces_are_one_class(train, default_accuracy, relabelled):
    def sloppy(table):
        return [f" {name.upper()} " if row == 0 else name for row, name in enumerate(table.species)]

    assert train(labels=relabelled(species=sloppy), field="SPECIES").accuracy == default_accuracy


@pytest.mark.slow
def test_class_names_stay_text_in_every_output(train, classify, relabelled, tmp_path):
    names = {"Beech": "<script>x</script>", "Spruce": "=1+1", "Scots pine": "Chêne d'Amérique"}
    train(labels=relabelled(species=lambda table: table.species.map(names)))
    assert "<script>" not in (tmp_path / "model.html").read_text("utf-8")
    outcome = classify(tmp_path / "model.safetensors")
    assert set(outcome.features.species.dropna()) == set(names.values())
    assert "\n'=1+1," in (tmp_path / "map_areas.csv").read_text("utf-8")
    style = gpd.read_file(tmp_path / "map.gpkg", layer="layer_styles").styleQML[0]
    assert "<script>" not in style and "d&#39;&#39;Am" in style


@pytest.mark.parametrize(
    ("fields", "options", "cause"),
    [
        ({"species": ""}, {}, "species field 'species' is empty in all 8 polygons"),
        ({"species": "Oak"}, {}, "only the species 'Oak'"),
        ({}, {"field": "taxon"}, "no field 'taxon'. Its fields are: stand, species"),
        ({"site": 1}, {"group_field": "site"}, "only 1 group"),
        ({"site": 1}, {"group_field": "site", "fold_field": "stand"}, "lies in several folds"),
        ({}, {"method": "resnet", "imagery": None}, "needs 'imagery'"),
        ({}, {"lidar": None, "imagery": None}, "Give 'lidar', 'imagery' or both"),
    ],
)
def test_unusable_labels_or_sources_give_a_message_that_names_the_cause(
    fields, options, cause, train, relabelled, tmp_path
):
    with pytest.raises(SilvapointError, match=cause):
        train(labels=relabelled(**fields), **options)
    assert [path.name for path in tmp_path.iterdir()] == ["labels.gpkg"]


def test_models_of_the_wrong_kind_are_named(models, classify, tree, tmp_path):
    with pytest.raises(SilvapointError, match="not a wood-leaf model"):
        segment(tree, model=models["both"])
    (tmp_path / "cut.safetensors").write_bytes(models["both"].read_bytes()[:9000])
    with pytest.raises(SilvapointError, match="damaged"):
        classify(tmp_path / "cut.safetensors")


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name, method in METHODS.items() if method.network])
def test_each_network_trains_is_saved_and_maps(method, train, classify, imagenet, tmp_path):
    options = {"patch_size": 20, "cap": 3, "folds": 1, "epochs": 1, "imagenet": imagenet}
    outcome = train(method=method, **options)
    assert "70/15/15" in str(outcome) and outcome.accuracy.overall.coverage > 0.5
    area = "300000,300100,200000,200100"
    first, second = (classify(tmp_path / "model.safetensors", area=area).features for _ in "12")
    probabilities = first[first.status == "ok"].filter(like="p_")
    assert (
        len(probabilities)
        and np.allclose(probabilities.sum(axis=1), 1, atol=1e-3)
        and first.equals(second)
    )
