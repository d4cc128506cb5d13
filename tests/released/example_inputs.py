"""Small simulated files under the names that the manual's examples use."""

import shutil
from functools import cached_property

import geopandas as gpd
import numpy as np
import pye57
from manual import EXAMPLES

import silvapoint
from silvapoint import Cloud, write_cloud
from silvapoint_models import DEFAULT_MODEL

FOOT = 0.3048  # metres


def _simulated_plot(seed):
    return silvapoint.simulate(seed=seed, plot_size=8, spacing=0.1, scans=2)


def _simulated_tree(form, seed, **options):
    return silvapoint.simulate(seed=seed, scene="tree", form=form, spacing=0.04, **options).cloud


def _write_labelled_text(path, tree):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.c_[tree.xyz, tree.fields["true_component"]], "%.4f")


class ExampleInputs:
    """Writes each file or folder once, when it is first asked for.

    All trees and plots are in local coordinates, so the boxes of a folder's files overlap, as
    those of a user's unrelated scans do.
    """

    def __init__(self, folder, landscape):
        self.folder = folder
        self.writers = {
            "plot.laz": lambda path: write_cloud(path, self.plot.cloud),
            "plot.e57": self._write_e57,
            "plots": self._write_plots,
            "felled.csv": self._write_felled_trees,
            "fuel_classes.laz": self._write_fuel_classes,
            "bare_tree.ply": self._write_bare_tree,
            "feet.laz": lambda path: write_cloud(path, Cloud(self.oak.xyz / FOOT)),
            "scans": self._write_scans,
            "labelled": self._write_labelled,
            "coded.laz": self._write_coded,
            "table.csv": lambda path: path.write_text(EXAMPLES["groups-table"]["text"]),
            "LeWoS": lambda path: _write_labelled_text(path / "1_avec_feuilles_Ref.txt", self.oak),
            "Ghent": self._write_ghent,
            "ShapeNet55": self._write_shapenet,
            "mine.safetensors": lambda path: shutil.copy(DEFAULT_MODEL, path),
            "tiles": lambda path: shutil.copytree(landscape / "lidar", path),
            "ortho": lambda path: shutil.copytree(landscape / "imagery", path),
            "stands.gpkg": lambda path: shutil.copy(landscape / "simulated_training.gpkg", path),
            "file.gpkg": self._write_layers,
            "model.safetensors": self._write_species_model,
        }

    def path(self, name):
        path = self.folder / name
        if not path.exists():
            self.writers[name](path)
        return path

    def copy(self, names, folder):
        for name in names:
            self.path(name).copy_into(folder)

    @cached_property
    def plot(self):
        return _simulated_plot(seed=1)

    @cached_property
    def oak(self):
        return _simulated_tree("oak", seed=101)

    @cached_property
    def trees(self):
        """By the file names in the manual's table of groups."""
        return {"oak_1.laz": self.oak, "pine_4.laz": _simulated_tree("pine", seed=4)}

    def _write_e57(self, path):
        cloud = self.plot.cloud
        with pye57.E57(str(path), "w") as file:
            for scan_id, position in enumerate(cloud.scanners, 1):
                xyz = cloud.xyz[cloud.fields["scan_id"] == scan_id] - position
                scan = {f"cartesian{axis}": xyz[:, k].copy() for k, axis in enumerate("XYZ")}
                scan["intensity"] = np.linspace(0, 1, len(xyz))
                file.write_scan_raw(scan, translation=position)

    def _write_plots(self, folder):
        write_cloud(folder / "north.laz", self.plot.cloud)
        write_cloud(folder / "south.laz", _simulated_plot(seed=2).cloud)

    def _write_felled_trees(self, path):
        self.plot.tree_table[["x", "y", "volume_m3", "dbh_m"]].to_csv(path, index=False)

    def _write_fuel_classes(self, path):
        cloud = self.plot.cloud
        write_cloud(path, cloud.with_fields({"fuel_class": cloud.fields["true_fuel_class"]}))

    def _write_bare_tree(self, path):
        write_cloud(path, Cloud(_simulated_tree("oak", seed=101, leaves=False).xyz))

    def _write_scans(self, folder):
        for name, tree in self.trees.items():
            write_cloud(folder / name, Cloud(tree.xyz))

    def _write_labelled(self, folder):
        for name, tree in self.trees.items():
            cloud = Cloud(tree.xyz, {"wood": tree.fields["true_component"]})
            silvapoint.segment(cloud, folder / name)

    def _write_coded(self, path):
        """Perfect labels, with the truth in each coding that the manual lists."""
        cloud = self.plot.cloud
        component = cloud.fields["true_component"]
        codes = {"reversed": [1, 0, 9], "leaf_2": [2, 1, 9], "several": [5, 4, 9]}
        fields = {name: np.take(values, component).astype("i1") for name, values in codes.items()}
        fields["several"][cloud.fields["true_fuel_class"] == 3] = 6  # branches
        write_cloud(path, cloud.with_fields(fields | {"component": component}))

    def _write_ghent(self, folder):
        oak, pine = self.trees.values()
        _write_labelled_text(folder / "train/oak.txt", oak)
        _write_labelled_text(folder / "test/pine.txt", pine)

    def _write_shapenet(self, folder):
        """Two categories: spheres and flattened ones."""
        (folder / "shapenet_pc").mkdir(parents=True)
        rng = np.random.default_rng(0)
        for category, thickness in enumerate([1, 0.05]):
            for number in range(2):
                xyz = rng.normal(size=(2000, 3))
                xyz *= [1, thickness, 1] / np.linalg.norm(xyz, axis=1, keepdims=True)
                np.save(folder / f"shapenet_pc/{category:08}-a{number}.npy", xyz)

    def _write_layers(self, path):
        stands = gpd.read_file(self.path("stands.gpkg"))
        stands.drop(columns="species").to_file(path, layer="compartments")
        stands.to_file(path, layer="stands")

    def _write_species_model(self, path):
        sources = {"lidar": self.path("tiles"), "imagery": self.path("ortho")}
        labels = {"labels": self.path("stands.gpkg"), "field": "species"}
        silvapoint.species_train(**sources, **labels, output=path)
