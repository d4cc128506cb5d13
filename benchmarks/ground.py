"""Compare the ground filter with a cloth simulation filter (``pip install csf-3dfin``)."""

import time

import CSF_3DFin
import numpy as np
from measure import data_folder

from silvapoint.io import read_cloud
from silvapoint.labels import Fuel
from silvapoint.simulation import stands
from silvapoint.simulation.scanner import Scanner, scan
from silvapoint.terrain import detect_ground, surface_through
from silvapoint_models.geometry.voxels import voxelise

DATA = data_folder() / "terrestrial"
WITHOUT_GROUND = [
    *(DATA / "plots" / f"{n}.laz" for n in ("treeiso_lpine1", "treels_square", "hedgerow_alder")),
    *(
        p
        for f in ("heidelberg", "ghent-*", "wood-only-*", "algorithm-*")
        for p in DATA.glob(f"{f}/*")
    ),
]


def ground_voxels(xyz):
    unclassified = np.zeros(len(xyz), bool)
    ground = detect_ground(lambda: [(xyz, unclassified)])
    return unclassified if ground is None else ground.classify(xyz, unclassified)[0]


def ours(xyz):
    voxels, voxel = voxelise(xyz)
    return ground_voxels(voxels.xyz)[voxel]


def cloth(xyz):
    simulation = CSF_3DFin.CSF()
    simulation.params.cloth_resolution, simulation.params.class_threshold = 0.25, 0.1
    simulation.params.rigidness = 1  # its setting for steep ground
    simulation.params.smooth_slope, simulation.params.verbose = True, False
    simulation.set_point_cloud(xyz - xyz.min(axis=0))
    is_ground = np.zeros(len(xyz), bool)
    is_ground[np.asarray(simulation.classify_ground()[0], int)] = True
    return is_ground


def simulated_plots():
    for seed, slope in enumerate([0, 10, 20, 30, 40] * 2, 500):
        rng = np.random.default_rng(seed)
        stand = stands.plot(rng, "mixed", True, int(rng.choice([1, 3, 5])), 16, slope, rng.random())
        returns = scan(rng, stand.scene, stand.positions, Scanner.draw(rng, seed % 4 == 0), 0.06)
        height = returns.xyz[:, 2] - stand.relief.elevation(returns.xyz[:, :2])
        yield returns, height


def main():
    plots = list(simulated_plots())
    bare = [read_cloud(path).xyz for path in WITHOUT_GROUND]
    for method in (ours, cloth):
        method(bare[1])
        start = time.perf_counter()
        found = [method(returns.xyz) for returns, _ in plots]
        seconds = time.perf_counter() - start
        pairs = list(zip(found, plots, strict=True))
        recall = [f[r.fuel_class == Fuel.GROUND].mean() for f, (r, _) in pairs]
        logs = np.concatenate([f[r.fuel_class == Fuel.COARSE_DEBRIS] for f, (r, _) in pairs])
        plants = np.concatenate([f[(h > 0.1) & (h < 0.5)] for f, (_, h) in pairs])
        false = [method(xyz).mean() for xyz in bare]
        print(
            f"{method.__name__}: simulated ground found {np.mean(recall):.1%} "
            f"(worst plot {min(recall):.1%}); called ground: logs {logs.mean():.1%}, "
            f"points 10 to 50 cm up {plants.mean():.1%}; {seconds:.1f} s. "
            f"{len(bare)} real clouds without ground: mean {np.mean(false):.2%}, "
            f"worst {max(false):.2%}"
        )
    cloud = read_cloud(DATA / "plots/spanner_mls_sparse.laz")
    voxels, voxel = voxelise(cloud.xyz)
    floor = voxels.xyz[ground_voxels(voxels.xyz)]
    surface = surface_through(lambda: [floor])
    height = surface.heights(voxels.xyz)[voxel][cloud.fields["classification"] == 2]
    print(
        f"spanner_mls_sparse: {np.mean(np.abs(height) < 0.3):.1%} of class 2 within 0.3 m of ours"
    )


if __name__ == "__main__":
    main()
