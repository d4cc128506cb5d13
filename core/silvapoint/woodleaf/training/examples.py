"""Labelled clouds to learn from, and the simulated ones in particular."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from silvapoint.io.files import atomic_write
from silvapoint.labels import Component
from silvapoint.progress import Progress, silent
from silvapoint.simulation import oddities, stands
from silvapoint.simulation.forms import FORM_GROUPS
from silvapoint.simulation.scanner import Scanner, SimulatedReturns, pilot_scan, scan
from silvapoint_models.geometry.voxels import voxelise
from silvapoint_models.parallel import each

# How a tree is changed, its kind, and about how many points it gets.
ODD_TREES = (
    (oddities.buttressed, "broadleaf", 2e6),
    (oddities.large_leaved, "mixed", 3e5),
    (oddities.palm, "broadleaf", 2e5),
    (oddities.palm, "pole", 2e5),
    (oddities.thin_crowned, "broadleaf", 2e5),
    *[(oddities.thin_crowned, "needleleaf", 2e5)] * 3,
)


@dataclass(frozen=True)
class Example:
    """A cloud ``xyz`` (N, 3) in local float32 metres; ``wood`` (N,) is 1, 0 or -1 for unknown."""

    xyz: np.ndarray
    wood: np.ndarray
    focus: np.ndarray | None = None  # (F, 3) where crops belong, if only a part is labelled
    kind: str = ""  # of an object that is no tree


def _scan_about(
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
        stout = rods["start_radius"] > np.quantile(rods["start_radius"], rng.uniform(0.6, 0.97))
        stand = replace(stand, scene=replace(stand.scene, rods=rods[stout]))
    returns = _scan_about(rng, stand, np.exp(rng.uniform(np.log(8e4), np.log(6e5))))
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
    returns = _scan_about(rng, stand, points, blurred)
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


def simulated_example(seed: int, index: int) -> Example:
    """The ``index``-th simulated cloud of ``seed``. One in six is a plot, the rest are trees."""
    rng = np.random.default_rng([seed, index])
    return _shuffled(
        rng, _plot_example(rng, (8, 14), 1.5e6) if index % 6 == 5 else _tree_example(rng)
    )


def unusual_example(seed: int, index: int) -> Example:
    """Of every ten, a very dense plot, a blurred one and eight odd trees."""
    rng, turn = np.random.default_rng([seed, index, 1]), index % 10
    if turn < 2:
        example = _plot_example(rng, (6, 9), (5e6, 1e6)[turn], blurred=turn == 1)
    else:
        oddity, group, points = ODD_TREES[turn - 2]
        stand = oddity(rng, stands.single_tree(rng, group, True, int(rng.integers(1, 7))))
        returns = _scan_about(rng, stand, points)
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
    kind: Callable[[int, int], Example] = simulated_example,
) -> list[Example]:
    """The first ``count`` clouds of ``seed``, kept in ``folder`` for next time if there is one."""

    def made(index: int) -> Example:
        path = folder and folder / f"{seed}-{index}.npz"
        if path and path.exists():
            with np.load(path) as arrays:
                return Example(arrays["xyz"], arrays["wood"])
        example = kind(seed, index)
        if path:
            with atomic_write(path) as scratch, scratch.open("wb") as stream:
                np.savez(stream, xyz=example.xyz, wood=example.wood)
        return example

    examples = list[Example]()
    for example in each(made, range(count)):
        progress(len(examples) / count, "Simulating")
        examples.append(example)
    return examples
