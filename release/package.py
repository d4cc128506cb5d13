"""Build what users install: ``python run.py package``."""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from silvapoint.bridge import VERSION
from silvapoint.tools import TOOLS

ROOT = Path(__file__).resolve().parents[1]
_LITTER = shutil.ignore_patterns("__pycache__", "*.egg-info", ".*")


def _copy(names: list[str], source: Path, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name, ignore=_LITTER)
        else:
            shutil.copy(source / name, target)


def _wheel(project: Path, folder: Path) -> Path:
    """Build in a copy: setuptools would otherwise pack what earlier builds left behind."""
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", project / "dist"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *map(str, options), project], check=True)
    folder.mkdir(parents=True, exist_ok=True)
    return Path(shutil.copy(next((project / "dist").glob("*.whl")), folder))


def _equip(plugin: Path, engine: Path) -> None:
    """Give a plugin's package the bridge, the tool declarations and the engine's wheel."""
    _copy(["bridge"], ROOT / "core" / "silvapoint", plugin)
    _copy(["LICENSE"], ROOT, plugin)
    _copy([engine.name], engine.parent, plugin)
    declarations = {name: tool.declaration() for name, tool in TOOLS.items()}
    (plugin / "tools.json").write_text(json.dumps(declarations, indent=1), encoding="utf-8")


def package(dist: Path) -> list[Path]:
    """Returns the engine's wheel, the CloudCompare ZIP, and the same plugin as a wheel."""
    with tempfile.TemporaryDirectory() as scratch:
        source, plugin = Path(scratch, "engine"), Path(scratch, "cloudcompare")
        _copy(["pyproject.toml", "README.md", "LICENSE", "core", "models"], ROOT, source)
        engine = _wheel(source, dist)

        _copy(["pyproject.toml", "silvapoint_cc"], ROOT / "cc_plugin", plugin)
        _equip(plugin / "silvapoint_cc", engine)
        name = dist.absolute() / f"silvapoint-cloudcompare-{VERSION}"
        archive = Path(shutil.make_archive(str(name), "zip", plugin, "silvapoint_cc"))
        return [engine, archive, _wheel(plugin, dist / "entry-point")]


if __name__ == "__main__":
    for built in package(Path(sys.argv[1])):
        print(f"{built} ({built.stat().st_size / 1e6:.1f} MB)")
