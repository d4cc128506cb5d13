import json
from functools import partial

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from silvapoint import SilvapointError
from silvapoint.woodleaf.model import WoodLeafModel
from silvapoint.woodleaf.model_file import load_model, new_model, save_model
from silvapoint.woodleaf.prediction import logits_with_numpy, logits_with_torch
from silvapoint.woodleaf.training.crops import draw_batch, draw_crop
from silvapoint.woodleaf.training.examples import Example, ExamplePool
from silvapoint.woodleaf.training.loop import Schedule, training_steps
from silvapoint.woodleaf.training.simulated import simulated_example
from silvapoint_models.architectures import Layout, TrainingConfig
from silvapoint_models.geometry.pyramid import build_pyramid, stack_pyramids
from silvapoint_models.geometry.voxels import voxelise
from silvapoint_models.unet.torch_operators import TorchOperators

SMALL = Layout((16, 16, 16, 16), (1, 1, 1, 1), (0, 0, 0, 0))


@pytest.fixture(scope="module")
def pyramid(tree):
    return build_pyramid(voxelise(tree.xyz)[0], 6)


@given(
    count=st.integers(1, 400), side=st.sampled_from([0.01, 0.1, 3, 4000]), seed=st.integers(0, 99)
)
def test_any_cloud_gives_a_sound_pyramid(count, side, seed):
    xyz = np.random.default_rng(seed).random((count, 3)) * side
    voxels, voxel = voxelise(xyz)
    assert np.abs(voxels.xyz[voxel] - (xyz - xyz.min(axis=0))).max() <= 0.021
    for level in build_pyramid(voxels, 4):
        index = level.neighbours.index
        assert (index[:, 0] == np.arange(len(index))).all()
        assert all(len(set(row)) == min(12, len(index)) for row in index)
        assert np.isfinite(level.features).all()


def test_neighbours_are_nearly_the_true_ones(pyramid):
    for level in pyramid:
        xyz, found = level.neighbours.source, level.neighbours.index
        true = KDTree(xyz).query(xyz, 12)[1]
        assert (true[:, :, None] == found[:, None]).any(axis=2).mean() > 0.93


def test_eigenvalue_features_match_linear_algebra(pyramid):
    level = pyramid[2]
    near = level.neighbours.source[level.neighbours.index].astype(float)
    near -= near.mean(axis=1, keepdims=True)
    values = np.linalg.eigvalsh(np.einsum("nki,nkj->nij", near, near) / 12) + (0.02 * 0.08) ** 2
    shares = values / values.sum(axis=1, keepdims=True)
    assert np.abs((level.features[:, 0] + 3.6) / 6 - shares[:, 2]).max() < 0.05
    assert np.median(np.abs((level.features[:, 2] + 2.2) / 8 - np.sqrt(shares[:, 0]))) < 1e-4


@pytest.mark.parametrize("kind", ["neighbours", "upward"])
def test_the_gather_kernel_and_its_gradients_match_stock_torch(pyramid, kind):
    links, operators = getattr(pyramid[3], kind), TorchOperators()
    torch.manual_seed(0)
    values = torch.randn(len(links.source), 24, requires_grad=True)
    bearing = torch.randn(3, 24, requires_grad=True)
    upstream = torch.randn(len(links.target), 24)
    results = []
    for gather in (operators.gather_max, operators.stock_gather_max):
        out = gather(values, bearing, links)
        results.append([out, *torch.autograd.grad(out, (values, bearing), upstream)])
    for ours, stock in zip(*results, strict=True):
        assert torch.allclose(ours, stock, atol=1e-3)


def test_numpy_and_the_operators_used_on_gpus_agree(pyramid, monkeypatch):
    model = load_model("default")
    monkeypatch.setattr(TorchOperators, "gather_max", TorchOperators.stock_gather_max)
    expected = logits_with_torch(model, pyramid, "cpu")
    assert np.allclose(logits_with_numpy(model, pyramid), expected, atol=2e-3)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_cuda_agrees_with_the_cpu(pyramid):
    model = load_model("default")
    expected = logits_with_numpy(model, pyramid)
    assert np.allclose(logits_with_torch(model, pyramid, "cuda"), expected, atol=0.02)


def test_clouds_in_one_batch_do_not_affect_each_other(tree, pyramid):
    model, other = load_model("default"), build_pyramid(voxelise(tree.xyz[::7])[0], 6)
    apart = np.concatenate([logits_with_numpy(model, single) for single in (other, pyramid)])
    assert np.allclose(logits_with_numpy(model, stack_pyramids([other, pyramid])), apart, atol=2e-3)


@pytest.mark.slow
def test_training_learns_and_repeats_from_its_seed(tree):
    example = Example(tree.xyz.astype("f4"), tree.fields["true_component"])
    schedule = Schedule(TrainingConfig(batch_points=3000, rate=0.01), steps=60)
    start, pools = new_model(SMALL), [ExamplePool([example], 1)]
    first, second = (list(training_steps(start, pools, schedule)) for _ in range(2))
    assert [step.loss for step in first] == [step.loss for step in second]
    voxels, voxel = voxelise(tree.xyz)
    logits = logits_with_numpy(
        WoodLeafModel(SMALL, first[-1].weights(), {}), build_pyramid(voxels, 4)
    )
    majority = max(example.wood.mean(), 1 - example.wood.mean())
    assert ((logits[voxel] > 0) == example.wood).mean() > majority + 0.05


def test_pairs_are_one_voxel_in_a_crop_and_in_its_thinner_copy(tree):
    pools = [ExamplePool([Example(tree.xyz.astype("f4"), tree.fields["true_component"])], 1)]
    draw = partial(draw_crop, with_thinned_copy=True)
    batch = draw_batch(np.random.default_rng(0), pools, 4, 60_000, draw)
    dense, thin = batch.pyramid[0].neighbours.source[batch.pairs.T]
    assert len(dense) > 2000
    assert np.abs(dense - thin).max() < 0.02
    assert len(np.unique(batch.pairs)) == batch.pairs.size


def test_simulated_examples_repeat_from_their_seed():
    assert (simulated_example(0, 2).xyz == simulated_example(0, 2).xyz).all()


@pytest.mark.slow
def test_the_recipe_writes_a_model_that_says_how_it_was_made(tmp_path, monkeypatch):
    from silvapoint.woodleaf.recipe import main

    monkeypatch.delenv("SILVAPOINT_DATA", raising=False)
    output = tmp_path / "m.safetensors"
    arguments = ["-o", output, "--work", tmp_path, "--clouds", 1, "--steps", 2]
    main(list(map(str, arguments)), standalone_mode=False)
    assert {"step": 2, "seed": 0, "real_clouds": []}.items() <= load_model(
        output
    ).provenance.items()


def test_a_model_loads_by_default_or_from_a_path_and_has_a_short_repr(tmp_path):
    model = load_model()
    assert repr(model) == "<WoodLeafModel: voxel-unet, 630,625 weights>"
    save_model(tmp_path / "m", model)
    assert load_model(tmp_path / "m").provenance == load_model(str(tmp_path / "m")).provenance
    save_model(tmp_path / "encoder", new_model(SMALL, encoder_only=True))
    assert "voxel-unet encoder" in repr(load_model(tmp_path / "encoder", allow_encoder=True))


def test_the_shipped_model_never_saw_a_validation_tree():
    seen = load_model("default").provenance["real_clouds"]
    assert seen and not [name for name in seen if "_KA" in name or name == "dro_056"]


def test_damaged_foreign_and_future_models_are_refused(tmp_path):
    path, model = tmp_path / "m.safetensors", load_model("default")
    save_model(path, model)
    assert load_model(path).layout == model.layout
    future = {"silvapoint": json.dumps({"format_version": 99, "architecture": "voxel-unet"})}
    for content, cause in [
        (path.read_bytes()[:-100], "damaged"),
        (b"\x80\x04pickle", "damaged"),
        (safetensors.numpy.save(model.weights), "not those of a Silvapoint model"),
        (safetensors.numpy.save(model.weights, future), "newer Silvapoint"),
    ]:
        path.write_bytes(content)
        with pytest.raises(SilvapointError, match=cause):
            load_model(path)
