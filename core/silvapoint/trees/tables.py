"""An inventory as tables."""

from dataclasses import fields

import numpy as np

from silvapoint.trees.dimensions import Dimensions, taper, volume_over
from silvapoint.trees.inventory import Inventory
from silvapoint.trees.qsm.cylinders import Cylinders

Columns = dict[str, np.ndarray]
USUAL_DIAMETER_LIMITS = (0.07, 0.1)  # metres: merchantable wood, by two conventions
MEAN_ABSOLUTE_PER_SD = 0.8  # of a normal distribution


def limit_column(diameter: float) -> str:
    return f"volume_over_{100 * diameter:g}cm_m3".replace(".", "_")


def tree_table(
    inventory: Inventory, scale: np.ndarray, diameter_limit: float, wood_density: float | None
) -> Columns:
    """One row per tree. Positions are in the cloud's units, of ``scale`` (3,) metres."""
    trees = inventory.trees
    position = (
        np.reshape([tree.position for tree in trees], (-1, 3)) + inventory.scan.origin
    ) / scale
    table = {
        "tree_id": np.array([tree.tree_id for tree in trees], int),
        "status": np.array(["ok" if tree.model else "failed" for tree in trees], str),
        **dict(zip("xyz", position.T, strict=True)),
    }
    for field in fields(Dimensions):
        table[field.name] = np.array(
            [getattr(tree.dimensions, field.name, np.nan) for tree in trees]
        )
    for limit in sorted({*USUAL_DIAMETER_LIMITS, diameter_limit}):
        volumes = [volume_over(tree.model, limit) if tree.model else np.nan for tree in trees]
        table[limit_column(limit)] = np.array(volumes)
    table["biomass_kg"] = table["volume_m3"] * (wood_density or np.nan)
    table["cut_by_edge"] = np.array([tree.cut for tree in trees], int)
    table["reason"] = np.array([tree.reason for tree in trees], str)
    return table


def plot_figures(inventory: Inventory, trees: Columns, area: float | None) -> dict[str, float]:
    """Totals of the modelled trees, and per hectare where there is an ``area`` or an outline."""
    totals = {
        "stems": float(len(inventory.modelled)),
        "basal_area_m2": float(np.nansum(np.pi / 4 * trees["dbh_m"] ** 2)),
        "volume_m3": float(np.nansum(trees["volume_m3"])),
    }
    if np.isfinite(trees["biomass_kg"]).any():
        totals["biomass_kg"] = float(np.nansum(trees["biomass_kg"]))
    area = area or (inventory.outline.area if inventory.outline else None)
    if not area:
        return totals
    per_hectare = {f"{name}_per_ha": total * 10_000 / area for name, total in totals.items()}
    return {"area_m2": area, **totals, **per_hectare}


def taper_table(inventory: Inventory) -> Columns:
    curves = {tree.tree_id: taper(tree.model) for tree in inventory.trees if tree.model}
    heights = [height for height, _ in curves.values()]
    diameters = [diameter for _, diameter in curves.values()]
    return {
        "tree_id": np.repeat(np.array(list(curves), int), np.array(list(map(len, heights)), int)),
        "height_m": np.concatenate([[], *heights]),
        "diameter_m": np.concatenate([[], *diameters]),
    }


def cylinder_table(model: Cylinders, origin: np.ndarray) -> Columns:
    """TreeQSM's 17 columns, by the names that rTwig gives them. Rows count from 1."""
    return {
        "radius": model.radius,
        "length": model.length,
        **{
            f"start.{axis}": values
            for axis, values in zip("xyz", (model.start + origin).T, strict=True)
        },
        **{f"axis.{axis}": values for axis, values in zip("xyz", model.axis.T, strict=True)},
        "parent": model.parent + 1,
        "extension": model.extension + 1,
        "branch": model.branch + 1,
        "BranchOrder": model.order,
        "PositionInBranch": model.position + 1,
        "mad": MEAN_ABSOLUTE_PER_SD * model.scatter,
        "SurfCov": model.cover,
        "added": (model.seen == 0).astype(int),
        "UnmodRadius": model.fitted_radius,
    }


def cylinder_tables(inventory: Inventory) -> dict[int, Columns]:
    origin = inventory.scan.origin
    return {
        tree.tree_id: cylinder_table(tree.model, origin) for tree in inventory.trees if tree.model
    }
