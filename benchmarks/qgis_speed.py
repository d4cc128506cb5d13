"""Time the provider's start-up, and algorithms against commands, in each SILVAPOINT_QGIS."""

import sys
import tempfile
from pathlib import Path

from measure import SILVAPOINT, cost_of, data_folder, median_costs

ROOT = Path(__file__).resolve().parents[1]
sys.path += [str(ROOT), str(ROOT / "tests/qgis_host")]

from installations import PREFIXES, Qgis  # noqa: E402

from release.package import package  # noqa: E402

INSIDE = """
import os, sys, time
from qgis import core
application = core.QgsApplication([], False)
application.initQgis()
sys.path.append(os.environ["QGIS_PLUGINPATH"])
start = time.perf_counter()
import silvapoint_qgis
plugin = silvapoint_qgis.classFactory(None)
plugin.initGui()
print(time.perf_counter() - start)
for name, values in eval(sys.argv[1]):
    times = []
    for _ in range(3):
        algorithm = application.processingRegistry().createAlgorithmById("silvapoint:" + name)
        start = time.perf_counter()
        assert algorithm.run(values, core.QgsProcessingContext(), core.QgsProcessingFeedback())[1]
        times.append(time.perf_counter() - start)
    print(sorted(times)[1], flush=True)
os._exit(0)
"""


def main(folder):
    example, scan = folder / "example", data_folder() / "terrestrial/plots/treeiso_lpine1.laz"
    cost_of(SILVAPOINT, "species", "example", "-o", example)
    tiles = {"lidar": example / "lidar", "imagery": example / "imagery"}
    model = folder / "m.safetensors"
    labels = {"labels": example / "simulated_training.gpkg", "field": "species"}
    jobs = {
        "species train": tiles | labels | {"output": model},
        "species classify": tiles | {"model": model, "output": folder / "map.gpkg"},
        "segment": {"input": scan, "output": folder / "out.laz"},
        "qsm": {"input": scan, "output": folder / "trees"},
        "fuels": {"input": scan, "output": folder / "fuels"},
    }
    lines = [
        [
            SILVAPOINT,
            *name.split(),
            *(value if key == "input" else f"--{key}={value}" for key, value in values.items()),
        ]
        for name, values in jobs.items()
    ]
    commands, archive = median_costs(lines, 3), package(folder / "dist")[3]
    runs = [
        (name.replace(" ", ""), {key.upper(): str(value) for key, value in values.items()})
        for name, values in jobs.items()
    ]
    for number, prefix in enumerate(PREFIXES):
        done = Qgis.with_plugin(prefix, archive, folder / str(number)).start(
            "python3", "-c", INSIDE, repr(runs)
        )
        loading, *seconds = map(float, done.stdout.split()[-1 - len(jobs) :])
        print(f"{prefix}: loading takes {loading:.3f} s")
        for name, command, in_qgis in zip(jobs, commands, seconds, strict=True):
            print(f"  {name}: command {command.seconds:.2f} s, algorithm {in_qgis:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
