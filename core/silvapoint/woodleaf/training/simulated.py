"""Simulated trees and plots as training examples."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from silvapoint.io.files import atomic_write
from silvapoint.labels import Component
from silvapoint.progress import Progress, silent
from silvapoint.simulation import stands, unusual_trees
from silvapoint.simulation.forms import FORM_GROUPS
from silvapoint.simulation.scanner import Scanner, SimulatedReturns, pilot_scan, scan
from silvapoint.woodleaf.training.examples import Example
from silvapoint_models.geometry.voxels import voxelise
from silvapoint_models.parallel import each

# How a tree is changed, its growth form, and about how many points it gets.
UNUSUAL_TREES = (
    (unusual_trees.buttressed, "broadleaf", 2e6),
    (unusual_trees.large_leaved, "mixed", 3e5),
    (unusual_trees.palm, "broadleaf", 2e5),
    (unusual_trees.palm, "pole", 2e5),
    (unusual_trees.thin_crowned, "broadleaf", 2e5),
    *[(unusual_trees.thin_crowned, "needleleaf", 2e5)] * 3,
)


def _random_scan(
    rng: np.random.Generator, stand: stands.Stand, points: float, blurred: bool = False
) -> SimulatedReturns:
    """Scan with a random instrument, at the spacing that gives about ``points`` returns."""
    scanner = Scanner.draw(rng, mobile=rng.random() < 0.15)
    if blurred:  # as the cheapest hand-held scanners are
        scanner = replace(scanner, blur=rng.uniform(0.012, 0.03))
    if not any(tree.leaf_area_m2 for tree in stand.trees):
        scanner = replace(scanner, wind=scanner.wind / 3)  # bare crowns catch little of it
    pilot = pilot_scan(rng, stand.scene, stand.positions, scanner)
    spacing = np.clip(np.sqrt(pilot / points), 0.004, 0.1)
    return scan(rng, stand.scene, stand.positions, scanner, spacing)


def _tree_example(rng: np.random.Generator) -> Example:
    leaf_on = rng.random() < 0.87
    group = "broadleaf" if rng.random() < (0.58 if leaf_on else 0.85) else "needleleaf"
    scans = int(rng.choice([1, 2, 3, 4, 5, 6, 8], p=[0.08, 0.07, 0.1, 0.2, 0.2, 0.25, 0.1]))
    stand = stands.single_tree(rng, group, leaf_on, scans, shade=2 * rng.random() ** 2)
    if not leaf_on and rng.random() < 0.5:
        # As users bring them after cleaning: without the twigs.
        rods = stand.scene.rods
        thick = rods["start_radius"] > np.quantile(rods["start_radius"], rng.uniform(0.6, 0.97))
        stand = replace(stand, scene=replace(stand.scene, rods=rods[thick]))
    returns = _random_scan(rng, stand, np.exp(rng.uniform(np.log(8e4), np.log(6e5))))
    return Example(returns.xyz.astype(np.float32), returns.component)


def _plot_example(
    rng: np.random.Generator, sizes: tuple[float, float], points: float, blurred: bool = False
) -> Example:
    stand = stands.plot(
        rng,
        form=str(rng.choice(list(FORM_GROUPS))),
        leaf_on=rng.random() < 0.96,
        scans=int(rng.integers(1, 9)),
        size=rng.uniform(*sizes),
        slope_degrees=35 * rng.random() ** 2,
        understorey=rng.random(),
    )
    assert stand.relief is not None
    returns = _random_scan(rng, stand, points, blurred)
    # Even out the density near the scanner, which would otherwise hold most of the points.
    near = np.linalg.norm(returns.xyz - stand.positions[returns.scan_id - 1], axis=1)
    kept = rng.random(len(near)) < (near / 6) ** 2
    xyz, component = returns.xyz[kept], returns.component[kept]
    # The network sees what the ground filter leaves, and must not call stray soil wood.
    kept = xyz[:, 2] - stand.relief.elevation(xyz[:, :2]) > rng.uniform(-0.01, 0.1)
    return Example(xyz[kept].astype(np.float32), (component[kept] == Component.WOOD).astype("i1"))


def _shuffled(rng: np.random.Generator, example: Example) -> Example:
    order = rng.permutation(len(example.xyz))
    return Example(example.xyz[order], example.wood[order])


def is_plot(index: int) -> bool:
    """Whether ``simulated_example`` makes a plot, as it does one time in six, or a tree."""
    return index % 6 == 5


def simulated_example(seed: int, index: int) -> Example:
    """The ``index``-th simulated cloud of ``seed``."""
    rng = np.random.default_rng([seed, index])
    return _shuffled(
        rng, _plot_example(rng, (8, 14), 1.5e6) if is_plot(index) else _tree_example(rng)
    )


def unusual_example(seed: int, index: int) -> Example:
    """Of every ten, a very dense plot, a blurred one and eight unusual trees."""
    rng, turn = np.random.default_rng([seed, index, 1]), index % 10
    if turn == 0:
        example = _plot_example(rng, (6, 9), 5e6)
    elif turn == 1:
        example = _plot_example(rng, (6, 9), 1e6, blurred=True)
    else:
        modify, group, points = UNUSUAL_TREES[turn - 2]
        stand = modify(rng, stands.single_tree(rng, group, True, int(rng.integers(1, 7))))
        returns = _random_scan(rng, stand, points)
        example = Example(returns.xyz.astype(np.float32), returns.component)
    # The network sees 2 cm voxels, so more than a point per centimetre only takes memory.
    example = _shuffled(rng, example)
    rows = np.sort(np.unique(voxelise(2 * example.xyz)[1], return_index=True)[1])
    return Example(example.xyz[rows], example.wood[rows])


def simulated_examples(
    seed: int,
    count: int,
    progress: Progress = silent,
    folder: Path | None = None,
    simulate: Callable[[int, int], Example] = simulated_example,
) -> list[Example]:
    """The first ``count`` clouds of ``seed``, cached in ``folder`` if there is one."""

    def load_or_simulate(index: int) -> Example:
        path = folder / f"{seed}-{index}.npz" if folder else None
        if path and path.exists():
            with np.load(path) as arrays:
                return Example(arrays["xyz"], arrays["wood"])
        example = simulate(seed, index)
        if path:
            with atomic_write(path) as scratch, scratch.open("wb") as stream:
                np.savez(stream, xyz=example.xyz, wood=example.wood)
        return example

    examples = list[Example]()
    for example in each(load_or_simulate, range(count)):
        progress(len(examples) / count, "Simulating")
        examples.append(example)
    return examples
