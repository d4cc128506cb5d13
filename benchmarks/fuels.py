"""Score ``fuels``: fuels.py [simulated] [thinned]. No seed was used in development."""

import sys

import numpy as np
from measure import data_folder

import silvapoint
from silvapoint.fuel.metrics import canopy_base_and_density
from silvapoint.io import Cloud
from silvapoint.labels import Fuel
from silvapoint.simulation import stands
from silvapoint.simulation.shapes import blade_areas

SEEDS = range(7000, 7012)
SIZE = 18  # metres
LAYER_HEIGHT = 0.5  # metres, the default
WITH_GROUND = (
    "renon_setup01",
    "spanner_mls_clip",
    "spanner_mls_sparse",
    "spanner_tls_clip",
    "treels_pine_plot",
)
AVAILABLE = 0.15 * (1 + 0.4 / 2)  # kg of canopy fuel per m² of leaf, by the default conversions


def true_canopy(stand, area):
    """Leaf area, and the canopy base height by the same rule on the true leaves."""
    leaves = stand.scene.blades[stand.scene.blades["fuel"] == Fuel.CANOPY_FOLIAGE]
    height = leaves["centre"][:, 2] - stand.relief.elevation(leaves["centre"][:, :2])
    layers = np.bincount((np.maximum(height, 0) / LAYER_HEIGHT).astype(int), blade_areas(leaves))
    density = layers[:, None] * AVAILABLE / area / LAYER_HEIGHT
    [base_height], _ = canopy_base_and_density(density, LAYER_HEIGHT)
    return layers.sum(), base_height


def canopy_errors(stand, plot):
    leaf_area, base = true_canopy(stand, plot["area_m2"])
    return [
        plot["canopy_base_height_m"] - base,
        plot["leaf_area_index"] * plot["area_m2"] / leaf_area - 1,
    ]


def simulated():
    ious, errors = [], {"With scanner positions": [], "Without": []}
    for seed in SEEDS:
        slope, understorey = (5, 15, 30)[seed % 3], (0.4, 0.8)[seed % 2]
        cloud = silvapoint.simulate(
            seed=seed, plot_size=SIZE, slope=slope, understorey=understorey
        ).cloud
        growth = np.random.default_rng(seed).spawn(3)[0]
        stand = stands.plot(growth, "mixed", True, 4, SIZE, slope, understorey)
        fields = {
            "scan_id": cloud.fields["scan_id"],
            "component": silvapoint.segment(cloud.xyz).component,
        }
        for plot_errors, scanners in zip(errors.values(), (cloud.scanners, None), strict=True):
            result = silvapoint.fuels(Cloud(cloud.xyz, fields, scanners=scanners))
            plot_errors.append(canopy_errors(stand, result.metrics.plot))
        labelled = cloud.with_fields({"fuel_class": result.fuel_class})
        scores = silvapoint.evaluate(
            labelled, "true_fuel_class", predicted_field="fuel_class"
        ).overall
        ious.append({name: score.iou for name, score in scores.classes.items()})
    for name in ious[0]:
        values = np.array([plot_ious[name] for plot_ious in ious], float)
        print(f"| {name} | {np.nanmean(values):.3f} | {np.nanmin(values):.3f} |")
    for name, plot_errors in errors.items():
        base, leaf = np.abs(plot_errors).T
        print(
            f"| {name} | base {base.mean():.2f} m, within 1 m {np.sum(base < 1)} of {len(base)} "
            f"| leaf area {leaf.mean():.0%}, within 20% {np.sum(leaf < 0.2)} of {len(base)} |"
        )


def thinned():
    changes = {}
    for name in WITH_GROUND:
        xyz = silvapoint.read_cloud(data_folder() / f"terrestrial/plots/{name}.laz").xyz
        half = xyz[np.random.default_rng(0).random(len(xyz)) < 0.5]
        whole = silvapoint.fuels(xyz).metrics.plot
        thin = silvapoint.fuels(half).metrics.plot
        for metric, value in whole.items():
            change = f"{abs(thin[metric] / value - 1):.0%}" if value else f"to {thin[metric]:.3g}"
            changes.setdefault(metric, []).append(f"{value:.3g}, {change}")
    print("| Value, change | " + " | ".join(WITH_GROUND) + " |")
    for metric, by_plot in changes.items():
        print(f"| {metric} | {' | '.join(by_plot)} |")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("simulated", "thinned"):
        {"simulated": simulated, "thinned": thinned}[part]()
