"""Files in each released format, with what they gave when they were written."""

from pathlib import Path

import pytest

import silvapoint

MODELS = Path(__file__).parent


def test_a_species_model_of_format_1(landscape, tmp_path):
    sources = {"lidar": landscape / "lidar", "imagery": landscape / "imagery"}
    model = MODELS / "species-1.safetensors"
    features = silvapoint.species_classify(
        model=model, **sources, output=tmp_path / "m.gpkg"
    ).features
    expected = [0.004, 0.0037, 0.004, 0.0037, float("nan"), float("nan"), 0.0041, 0.0041]
    assert features.p_Beech[:8].tolist() == pytest.approx(expected, abs=3e-4, nan_ok=True)


def test_a_published_network_of_format_1(tree):
    result = silvapoint.segment(tree, model=MODELS / "pointnet2-small-1.safetensors", votes=1)
    assert result.wood_prob.mean() == pytest.approx(0.2126, abs=0.002)


def test_a_default_network_that_is_not_normalised(tree):
    result = silvapoint.segment(tree, model=MODELS / "voxel-unet-1.safetensors")
    assert result.wood_prob.mean() == pytest.approx(0.6401, abs=0.002)
