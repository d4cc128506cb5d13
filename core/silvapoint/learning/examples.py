"""Labelled clouds to learn from, and the simulated ones in particular."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from silvapoint.io.files import whole_file
from silvapoint.labels import Component
from silvapoint.progress import Progress, silent
from silvapoint.simulation import stands
from silvapoint.simulation.forms import FORM_GROUPS
from silvapoint.simulation.scanner import Returns, Scanner, pilot_scan, scan
from silvapoint_models.parallel import each


@dataclass(frozen=True)
class Example:
    """A cloud ``xyz`` (N, 3) in local float32 metres; ``wood`` (N,) is 1, 0 or -1 for unknown."""

    xyz: np.ndarray
    wood: np.ndarray
    focus: np.ndarray | None = None  # (F, 3) where crops belong, if only a part is labelled
    kind: str = ""  # of an object that is no tree


def _scan_about(rng: np.random.Generator, stand: stands.Stand, points: float) -> Returns:
    """Scan with a random instrument, at the spacing that gives about ``points`` returns."""
    scanner = Scanner.draw(rng, mobile=rng.random() < 0.15)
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


def _plot_example(rng: np.random.Generator) -> Example:
    stand = stands.plot(
        rng,
        form=rng.choice(list(FORM_GROUPS)),
        leaf_on=rng.random() < 0.85,
        scans=int(rng.integers(1, 9)),
        size=rng.uniform(8, 14),
        slope_degrees=35 * rng.random() ** 2,
        understorey=rng.random(),
    )
    assert stand.relief is not None
    returns = _scan_about(rng, stand, 1.5e6)
    # Even out the density near the scanner, which would otherwise hold most of the points.
    near = np.linalg.norm(returns.xyz - stand.positions[returns.scan_id - 1], axis=1)
    kept = rng.random(len(near)) < (near / 6) ** 2
    xyz, component = returns.xyz[kept], returns.component[kept]
    # The network sees what the ground filter leaves, and must not call stray soil wood.
    kept = xyz[:, 2] - stand.relief.elevation(xyz[:, :2]) > rng.uniform(-0.01, 0.1)
    return Example(xyz[kept].astype(np.float32), (component[kept] == Component.WOOD).astype("i1"))


def simulated_example(seed: int, index: int) -> Example:
    """The ``index``-th simulated cloud of ``seed``. One in six is a plot, the rest are trees."""
    rng = np.random.default_rng([seed, index])
    example = _plot_example(rng) if index % 6 == 5 else _tree_example(rng)
    order = rng.permutation(len(example.xyz))
    return Example(example.xyz[order], example.wood[order])


def simulated_examples(
    seed: int, count: int, progress: Progress = silent, folder: Path | None = None
) -> list[Example]:
    """The first ``count`` clouds of ``seed``, kept in ``folder`` for next time if there is one."""

    def made(index: int) -> Example:
        path = folder and folder / f"{seed}-{index}.npz"
        if path and path.exists():
            with np.load(path) as arrays:
                return Example(arrays["xyz"], arrays["wood"])
        example = simulated_example(seed, index)
        if path:
            with whole_file(path) as scratch, scratch.open("wb") as stream:
                np.savez(stream, xyz=example.xyz, wood=example.wood)
        return example

    examples = list[Example]()
    for example in each(made, range(count)):
        progress(len(examples) / count, "Simulating")
        examples.append(example)
    return examples
