"""Time ``segment`` against the yardstick: read a LAZ, find 16 nearest neighbours, write it.

Usage: speed.py [CLOUD.laz ...]. The yardstick is tools/yardstick.py beside SILVAPOINT_DATA.
"""

import sys
import tempfile
from pathlib import Path

import laspy
from measure import SILVAPOINT, cost_of, data_folder, median_costs

FROM_PYTHON = "import silvapoint, sys; silvapoint.segment(*sys.argv[1:])"


def main(clouds):
    data = data_folder()
    with tempfile.TemporaryDirectory() as folder:
        output, dense = Path(folder, "out.laz"), Path(folder, "simulated_dense.laz")
        cost_of(SILVAPOINT, "doctor")  # as the set-up does
        if not clouds:
            cost_of(
                SILVAPOINT,
                "simulate",
                "-o",
                dense,
                "--seed",
                9,
                "--spacing",
                0.016,
                "--plot-size",
                20,
            )
            names = ("treels_pine_plot", "spanner_tls_clip", "treeiso_lpine1")
            clouds = [*(data / f"terrestrial/plots/{name}.laz" for name in names), dense]
        print("| Cloud | Points | Yardstick, s | Command, s | Ratio | From Python | Peak, GiB |")
        for cloud in map(Path, clouds):
            with laspy.open(cloud) as reader:
                points = reader.header.point_count
            commands = [
                (sys.executable, data.parent / "tools/yardstick.py", cloud, output),
                (SILVAPOINT, "segment", cloud, "-o", output),
                (sys.executable, "-c", FROM_PYTHON, cloud, output),
            ]
            base, command, python = median_costs(commands, 5 if points < 5e6 else 1)
            print(
                f"| {cloud.stem} | {points:,} | {base.seconds:.1f} | {command.seconds:.1f} "
                f"| {command.seconds / base.seconds:.2f} | {python.seconds / base.seconds:.2f} "
                f"| {command.gibibytes:.2f} |"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
