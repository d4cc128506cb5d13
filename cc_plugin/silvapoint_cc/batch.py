"""Silvapoint for CloudCompare's command line.

CloudCompare -SILENT -O -GLOBAL_SHIFT AUTO plot.ply -PYTHON_SCRIPT batch.py -o labelled.bin
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path
from typing import Mapping, Sequence

import pycc

if __name__ == "__main__":  # the host runs this file outside its package
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parents[1]))

from silvapoint_cc import jobs
from silvapoint_cc.bundle import WHEEL, bridge, options_of

_FORMATS = (".bin", ".ply", ".las", ".laz")


class _Console(bridge.Monitor):
    def report(self, share: float, stage: str) -> None:
        print(f"[Silvapoint] {share:4.0%} {stage}")

    def warn(self, text: str) -> None:
        print(f"[Silvapoint] Warning: {text}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "batch.py", description="Label the opened clouds and save them."
    )
    parser.add_argument("-o", "--output", type=Path, help=f"Ends in {', '.join(_FORMATS)}.")
    parser.add_argument("--split", action="store_true", help="Save one file per component.")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Also replace numbered or split files that are edited or not this script's.",
    )
    parser.add_argument("--set-up", action="store_true", help="Install the engine if need be.")
    for option in options_of("segment"):
        name, flag = option["name"], option["name"].replace("_", "-")
        if option["kind"] != "switch":
            parser.add_argument(f"--{flag}", default=option["default"], help=option["help"])
        elif option["default"]:
            parser.add_argument(
                f"--no-{flag}", dest=name, action="store_false", help=option["help"]
            )
        else:
            parser.add_argument(f"--{flag}", action="store_true", help=option["help"])
    return parser


def _save(cloud: pycc.ccPointCloud, path: Path) -> None:
    settings = pycc.FileIOFilter.SaveParameters()
    settings.alwaysDisplaySaveDialog = False
    pycc.FileIOFilter.SaveToFile(cloud, str(path), settings, f"*{path.suffix.lower()}")
    if not path.exists():
        raise bridge.EngineError(f"This CloudCompare could not write {path.name}.")


def _output_paths(output: Path, count: int, split: bool) -> dict[tuple[int, str], Path]:
    """The file for each cloud's number and part; the part is "" without ``split``."""
    paths = {}
    for number in range(1, count + 1):
        stem = f"{output.stem}_{number}" if count > 1 else output.stem
        for part in jobs.PARTS if split else [""]:
            name = f"{stem}_{part}" if part else stem
            paths[number, part] = output.with_name(name + output.suffix)
    return paths


def main(arguments: Sequence[str]) -> None:
    options = vars(_parser().parse_args(arguments))
    output, split, set_up, overwrite = (
        options.pop(name) for name in ("output", "split", "set_up", "overwrite")
    )
    monitor, opened = _Console(), list(pycc.GetInstance().clouds())
    engine = bridge.find_engine(monitor)
    if set_up and not engine.ready:
        engine = bridge.set_up_private(WHEEL, monitor)
    if not engine.ready:
        raise bridge.EngineError(f"{engine.describe()} Add --set-up to install it.")
    if set_up and not opened:
        return
    if not opened:
        raise bridge.EngineError("Open a point cloud with -O before -PYTHON_SCRIPT.")
    if output is None or output.suffix.lower() not in _FORMATS:
        raise bridge.EngineError(f"Give -o and a file name that ends in {', '.join(_FORMATS)}.")

    output = output.absolute()
    paths = _output_paths(output, len(opened), split)
    # The host does not tell an input's extension, so any existing file of its name is spared.
    inputs = {Path(entry.path, entry.basename).resolve() for entry in opened}
    for path in paths.values():
        if path.exists() and path.resolve().with_suffix("") in inputs:
            raise bridge.EngineError(f"{path} may be an input. Choose another name.")

    def deliver(saved: Mapping[Path, Path | None]) -> str:
        files = {str(path): file for path, file in saved.items()}
        request = {"files": files, "named": [output], "overwrite": overwrite}
        return engine.run("deliver", request, monitor)

    deliver(dict.fromkeys(paths.values()))  # refuses now what it would refuse after the work
    print(jobs.separate([entry.pc for entry in opened], options, engine, monitor))
    with tempfile.TemporaryDirectory(prefix="silvapoint-") as folder:
        saved = {}
        for number, entry in enumerate(opened, 1):
            parts = jobs.split(entry.pc, monitor) if split else {"": entry.pc}
            for part, cloud in parts.items():
                path = paths[number, part]
                saved[path] = Path(folder, path.name)
                _save(cloud, saved[path])
        for line in deliver(saved).splitlines():
            print(f"[Silvapoint] {line}")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except bridge.EngineError as error:
        # Only an exception makes the host end with a failing status.
        raise SystemExit(f"Silvapoint: {error}") from None
