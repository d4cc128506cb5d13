"""Time the terrestrial tools against the yardstick: read a LAZ, find 16 neighbours, write it.

Usage: speed.py [CLOUD.laz ...]. The yardstick is tools/yardstick.py beside SILVAPOINT_DATA.
"""

import sys
import tempfile
from pathlib import Path

import laspy
from measure import SILVAPOINT, cost_of, data_folder, median_costs

FROM_PYTHON = "import silvapoint, sys; getattr(silvapoint, sys.argv[1])(*sys.argv[2:])"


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
        print(f"--help: {median_costs([(SILVAPOINT, '--help')])[0].seconds:.2f} s")
        print("| Cloud | Points | Tool | Command, s | Yardsticks | From Python | Peak, GiB |")
        for cloud in map(Path, clouds):
            with laspy.open(cloud) as reader:
                points = reader.header.point_count
            commands = [(sys.executable, data.parent / "tools/yardstick.py", cloud, output)]
            outputs = {
                "segment": output,
                "qsm": Path(folder, "qsm"),
                "fuels": Path(folder, "fuels"),
            }
            for tool, written in outputs.items():
                commands.append((SILVAPOINT, tool, cloud, "-o", written))
                commands.append((sys.executable, "-c", FROM_PYTHON, tool, cloud, written))
            base, *costs = median_costs(commands, 3 if points < 5e6 else 1)
            for tool, command, python in zip(outputs, costs[::2], costs[1::2], strict=True):
                ratios = " | ".join(
                    f"{cost.seconds / base.seconds:.2f}" for cost in (command, python)
                )
                print(
                    f"| {cloud.stem} | {points:,} | {tool} | {command.seconds:.1f} | {ratios} "
                    f"| {command.gibibytes:.2f} |"
                )


if __name__ == "__main__":
    main(sys.argv[1:])
