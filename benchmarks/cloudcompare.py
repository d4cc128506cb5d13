"""Time the CloudCompare action against the command. Needs SILVAPOINT_CLOUDCOMPARE and xvfb-run."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import SILVAPOINT, data_folder, median_costs

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT), str(ROOT / "tests/cloudcompare")]

from hosts import play  # noqa: E402

import silvapoint  # noqa: E402
from release.package import package  # noqa: E402


def main():
    with tempfile.TemporaryDirectory() as scratch:
        archive = package(Path(scratch, "dist"))[1]
        for name in ("treels_pine_plot", "treeiso_lpine1"):
            scan, folder = data_folder() / f"terrestrial/plots/{name}.laz", Path(scratch, name)
            cloud = silvapoint.read_cloud(scan)
            truth = {"truth": np.arange(len(cloud)) % 2}  # the scenario wants a field to evaluate
            silvapoint.write_cloud(folder / "plot.npy", silvapoint.io.Cloud(cloud.xyz, truth))
            seen = play("real", archive, folder, sys.prefix)
            [command] = median_costs([(SILVAPOINT, "segment", scan, "-o", folder / "out.laz")], 3)
            expected = silvapoint.read_cloud(folder / "out.laz").fields["component"]
            action = seen["separate"]
            print(
                f"{name}: action {action['seconds']:.2f} s, command {command.seconds:.2f} s, "
                f"ratio {action['seconds'] / command.seconds:.2f}; longest pause of the window "
                f"{action['longest_freeze']:.2f} s; equal labels "
                f"{(np.load(folder / 'component.npy') == expected).mean():.4%}"
            )
            for tool in ("qsm", "fuels"):  # both start from the labels
                [command] = median_costs(
                    [(SILVAPOINT, tool, folder / "out.laz", "-o", folder / tool)], 1
                )
                print(f"  {tool}: {seen[tool]['working']:.2f} s, command {command.seconds:.2f} s")


if __name__ == "__main__":
    main()
