"""An inventory as tables."""

from dataclasses import fields

import numpy as np

from silvapoint.trees.dimensions import Dimensions, taper, volume_over
from silvapoint.trees.inventory import Inventory
from silvapoint.trees.qsm.cylinders import Cylinders

Columns = dict[str, np.ndarray]


def limit_column(diameter: float) -> str:
    return f"volume_over_{100 * diameter:g}cm_m3".replace(".", "_")


def tree_table(
    inventory: Inventory, scale: np.ndarray, diameter_limit: float, wood_density: float | None
) -> Columns:
    """One row per tree. Positions are in the cloud's units, of ``scale`` (3,) metres."""
    trees = inventory.trees
    position = (np.array([tree.position for tree in trees]) + inventory.scan.origin) / scale
    table = {
        "tree_id": np.array([tree.tree_id for tree in trees]),
        "status": np.array(["ok" if tree.model else "failed" for tree in trees]),
        **dict(zip("xyz", position.T, strict=True)),
    }
    for field in fields(Dimensions):
        table[field.name] = np.array(
            [getattr(tree.dimensions, field.name, np.nan) for tree in trees]
        )
    for limit in sorted({0.07, 0.1, diameter_limit}):
        volumes = [volume_over(tree.model, limit) if tree.model else np.nan for tree in trees]
        table[limit_column(limit)] = np.array(volumes)
    table["biomass_kg"] = table["volume_m3"] * (wood_density or np.nan)
    table["cut_by_edge"] = np.array([int(tree.cut) for tree in trees])
    table["reason"] = np.array([tree.reason for tree in trees])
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
    heights, diameters = zip(*curves.values(), strict=True)
    return {
        "tree_id": np.repeat(list(curves), list(map(len, heights))),
        "height_m": np.concatenate(heights),
        "diameter_m": np.concatenate(diameters),
    }


def cylinder_table(model: Cylinders, origin: np.ndarray) -> Columns:
    """TreeQSM's 17 columns, by the names that rTwig gives them. Rows count from 1."""
    return {
        "radius": model.radius,
        "length": model.length,
        **{f"start.{a}": own for a, own in zip("xyz", (model.start + origin).T, strict=True)},
        **{f"axis.{a}": own for a, own in zip("xyz", model.axis.T, strict=True)},
        "parent": model.parent + 1,
        "extension": model.extension + 1,
        "branch": model.branch + 1,
        "BranchOrder": model.order,
        "PositionInBranch": model.position + 1,
        "mad": 0.8 * model.scatter,  # the mean of a normal distribution's magnitude
        "SurfCov": model.cover,
        "added": (model.seen == 0).astype(int),
        "UnmodRadius": model.fitted_radius,
    }


def cylinder_tables(inventory: Inventory) -> dict[int, Columns]:
    origin = inventory.scan.origin
    return {own.tree_id: cylinder_table(own.model, origin) for own in inventory.trees if own.model}
