import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import silvapoint
from silvapoint.woodleaf.model_file import load_model, new_model, save_model
from silvapoint.woodleaf.refinement import outliers, refined
from silvapoint_models.architectures import PUBLISHED
from silvapoint_models.published import blocks, point_m2ae
from silvapoint_models.published import point_operators as operators
from silvapoint_models.published.point_transformer import VectorAttention


def cloud(count, seed=0):
    return np.random.default_rng(seed).random((count, 3), np.float32)


@pytest.mark.parametrize(
    ("name", "published"),
    [
        ("point-m2ae", 25_461_636),
        ("point-transformer", 1_521_154),
        ("pointnext", 1_785_986),
        ("pointnet2", 808_066),
    ],
)
def test_each_network_has_its_published_size_and_finite_gradients(name, published):
    network = PUBLISHED[name].build()
    assert sum(tensor.numel() for tensor in network.parameters()) == pytest.approx(
        published, rel=0.004
    )
    block = (
        blocks.octant_block(cloud(600))
        if "m2ae" in name
        else blocks.column_block(cloud(600), np.ones((600, 4)))
    )
    blocks.wood_logits(network, [block, block]).sum().backward()
    assert all(tensor.grad.isfinite().all() for tensor in network.parameters())


@given(st.integers(2, 200), st.integers(0, 99))
def test_farthest_points_match_brute_force(count, seed):
    xyz = cloud(count, seed)
    chosen, gaps = operators.farthest_points(xyz, count // 2), cdist(xyz, xyz)
    for turn in range(1, len(chosen)):
        nearest = gaps[chosen[:turn]].min(axis=0)
        assert nearest[chosen[turn]] == pytest.approx(nearest.max(), rel=1e-5)


@given(st.lists(st.integers(1, 30), min_size=1, max_size=3))
def test_neighbours_match_brute_force_and_stay_in_their_cloud(sizes):
    clouds = [cloud(size, seed) for seed, size in enumerate(sizes)]
    rows, _ = operators.nearest_in(clouds, clouds, 5)
    for start, xyz in zip(np.cumsum([0, *sizes]), clouds, strict=False):
        expected = cdist(xyz, xyz).argsort(axis=1)[:, :5] + start
        assert list(map(set, rows[start : start + len(xyz)])) == list(map(set, expected))


def assert_same_with_gradients(ours, theirs, inputs):
    upstream = torch.randn_like(ours)
    gradients = (
        torch.autograd.grad(output, inputs, upstream, retain_graph=True)
        for output in (ours, theirs)
    )
    for a, b in [(ours, theirs), *zip(*gradients, strict=True)]:
        assert torch.allclose(a, b, atol=1e-4)


def test_interpolation_matches_brute_force():
    source, target, values = cloud(20), cloud(50, 1), torch.randn(20, 4, requires_grad=True)
    gaps = cdist(target, source)
    weights = torch.tensor((gaps <= np.sort(gaps)[:, 2:3]) / gaps**2, dtype=torch.float32)
    expected = weights @ values / weights.sum(dim=1, keepdim=True)
    assert_same_with_gradients(
        operators.interpolate(values, [source], [target]), expected, [values]
    )


def test_chamfer_matches_brute_force():
    first, second = torch.randn(1, 6, 3, requires_grad=True), torch.randn(1, 9, 3)

    def one_way(these, those):
        return sum(min(((a - b) ** 2).sum() for b in those) for a in these) / len(these)

    expected = one_way(first[0], second[0]) + one_way(second[0], first[0])
    assert_same_with_gradients(operators.chamfer(first, second), expected, [first])


def test_the_folded_attention_is_the_papers_formula():
    torch.manual_seed(0)
    layer, x = VectorAttention(8), torch.randn(300, 8, requires_grad=True)
    rows, offsets = operators.neighbourhoods([cloud(300)], [cloud(300)], 5)
    offsets = torch.from_numpy(offsets)
    query, key, value = layer.project(x).chunk(3, dim=1)
    position = layer.position_out(layer.position_in(offsets).relu())
    weights = layer.weigh_out(layer.weigh_in(query[:, None] - key[rows] + position).relu())
    expected = layer.out((weights.softmax(dim=1) * (value[rows] + position)).sum(dim=1))
    assert_same_with_gradients(layer(x, rows, offsets), expected, [x, *layer.parameters()])
    with torch.no_grad():
        assert torch.allclose(layer(x, rows, offsets), expected, atol=1e-5)


def test_masked_regions_do_not_reach_the_visible_tokens():
    size = point_m2ae.M2AESize(**PUBLISHED["point-m2ae-small"].size)
    encoder, scales = point_m2ae.M2AEEncoder(size).eval(), point_m2ae.scales_of([cloud(1024)], size)
    visible = point_m2ae.draw_visibility(scales, np.random.default_rng(0))
    assert visible[2].sum() == 4 and not visible[0].all()
    before = encoder(scales, visible)
    scales[0].offsets[~visible[0][0]] += 1
    for seen, first, second in zip(visible, before, encoder(scales, visible), strict=True):
        assert torch.allclose(first[seen[0]], second[seen[0]], atol=1e-5)


@given(st.integers(1, 500), st.integers(1, 99))
def test_octants_and_columns_hold_every_point_once(count, most):
    xyz = 9 * cloud(count)
    for parts in (
        list(blocks.octants(xyz, most)),
        list(blocks.columns(xyz[:, :2], most, np.random.default_rng(0))),
    ):
        assert max(map(len, parts)) <= most and sorted(np.concatenate(parts)) == list(range(count))


def test_eigenfeatures_tell_a_line_from_a_plane():
    line, plane = (
        blocks.eigenfeatures(cloud(900) * axes, np.arange(900)).mean(axis=0)
        for axes in ([1, 0, 0], [1, 1, 0])
    )
    assert line == pytest.approx([1, 0, 0, 0], abs=1e-3) and plane[1] > 0.4 and plane[2] < 1e-3


@pytest.mark.parametrize("name", [name for name in PUBLISHED if name.endswith("small")])
@pytest.mark.slow
def test_each_network_labels_a_plot_from_its_file_wherever_that_lies(
    name, plot, plot_labels, tmp_path
):
    save_model(tmp_path / "m", new_model(name))
    assert load_model(tmp_path / "m").architecture == name
    near, far = (
        silvapoint.segment(plot.xyz + shift, model=tmp_path / "m", votes=2)
        for shift in (0, [5e5, 5e6, 0])
    )
    assert ((near.component == 2) == (plot_labels.component == 2)).all()
    assert np.allclose(near.wood_prob, far.wood_prob, atol=1e-3) and near.wood_prob.max() > 0


def test_each_refinement_does_its_own_job():
    stem = np.c_[np.zeros((200, 2)), np.arange(200) * 0.02]
    xyz = np.vstack([stem, cloud(3000) + 2, [[30, 0, 0]]])
    chance = np.r_[np.full(200, 0.9), np.full(3001, 0.1)].astype(np.float32)
    chance[[100, 900]] = 0.4, 0.7  # a doubtful point in the stem, and false wood in the foliage
    assert np.flatnonzero(outliers(xyz)).tolist() == [3200]
    for step, expected in {"smooth": [1, 1], "support": [0, 0], "components": [0, 0]}.items():
        wood = refined(xyz, chance, [step]) > 0.5
        assert wood[[100, 900]].tolist() == expected and wood[:100].all()


def test_votes_and_refinement_work_with_the_default_model(tree, tree_labels):
    other = silvapoint.segment(tree, votes=3, refine="all").component
    assert 0.85 < (other == tree_labels.component).mean() < 1 and (other == -1).any()
