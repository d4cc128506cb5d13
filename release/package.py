"""Build what users install: ``python run.py package``."""

import argparse
import configparser
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from silvapoint.bridge import VERSION
from silvapoint.tools import TOOLS

ROOT = Path(__file__).resolve().parents[1]
PUBLISHER_FIELDS = ("email", "repository", "tracker", "homepage")
_NOT_PACKAGED = shutil.ignore_patterns("__pycache__", "*.egg-info", ".*")


def _copy(names: list[str], source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name, ignore=_NOT_PACKAGED)
        else:
            shutil.copy(source / name, target)


def _wheel(project: Path, folder: Path) -> Path:
    """Build in a copy: setuptools would otherwise pack what earlier builds left behind."""
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", project / "dist"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *map(str, options), project], check=True)
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(next((project / "dist").glob("*.whl")), folder))


def _add_shared_files(plugin: Path, engine: Path) -> None:
    """Give a plugin's package the bridge, the tool declarations and the engine's wheel."""
    _copy(["bridge"], ROOT / "core" / "silvapoint", plugin)
    _copy(["LICENSE"], ROOT, plugin)
    _copy([engine.name], engine.parent, plugin)
    declarations = {name: tool.declaration() for name, tool in TOOLS.items()}
    (plugin / "tools.json").write_text(json.dumps(declarations, indent=1), encoding="utf-8")


def _qgis_metadata(target: Path, publisher: Mapping[str, str]) -> None:
    metadata = configparser.ConfigParser(interpolation=None)
    metadata.optionxform = str  # type: ignore[assignment, method-assign]
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    metadata["general"].update({"version": VERSION, **publisher})
    with target.open("w", encoding="utf-8") as stream:
        metadata.write(stream, space_around_delimiters=False)


def _zipped(source: Path, package: str, dist: Path) -> Path:
    name = dist.absolute() / f"silvapoint-{source.name}-{VERSION}"
    return Path(shutil.make_archive(str(name), "zip", source, package))


def package(dist: Path, publisher: Mapping[str, str] | None = None) -> list[Path]:
    """Returns the engine's wheel, the CloudCompare ZIP, that plugin's wheel and the QGIS ZIP."""
    with tempfile.TemporaryDirectory() as scratch:
        source, cloudcompare, qgis = (Path(scratch, n) for n in ("engine", "cloudcompare", "qgis"))
        _copy(["pyproject.toml", "README.md", "LICENSE", "core", "models"], ROOT, source)
        engine = _wheel(source, dist)

        _copy(["pyproject.toml", "silvapoint_cc"], ROOT / "cc_plugin", cloudcompare)
        _add_shared_files(cloudcompare / "silvapoint_cc", engine)
        _copy(["silvapoint_qgis"], ROOT / "qgis_plugin", qgis)
        _add_shared_files(qgis / "silvapoint_qgis", engine)
        _qgis_metadata(qgis / "silvapoint_qgis" / "metadata.txt", publisher or {})
        return [
            engine,
            _zipped(cloudcompare, "silvapoint_cc", dist),
            _wheel(cloudcompare, dist / "entry-point"),
            _zipped(qgis, "silvapoint_qgis", dist),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the wheel and the plugins.")
    parser.add_argument("dist", type=Path)
    for field in PUBLISHER_FIELDS:
        parser.add_argument(f"--{field}", help="for the QGIS plugin's metadata")
    given = {name: value for name, value in vars(parser.parse_args()).items() if value}
    for built in package(given.pop("dist"), given):
        print(f"{built} ({built.stat().st_size / 1e6:.1f} MB)")
    if missing := [f"--{field}" for field in PUBLISHER_FIELDS if field not in given]:
        print(f"The QGIS ZIP installs as it is. To publish it, also give {', '.join(missing)}.")


if __name__ == "__main__":
    main()
