import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import hypothesis
import numpy as np
import pytest
from large_runs import MAP_ORIGIN

import silvapoint
from silvapoint.io import Cloud, source
from silvapoint.scans import prediction, spill
from silvapoint.scans.memory import MemoryBudget

# Two test processes share the cores, and threads that spin while they wait would starve the other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

hypothesis.settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="slow; add --slow to run it"))


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SILVAPOINT_DATA"):
        pytest.skip("SILVAPOINT_DATA does not name the folder of real scans")
    return Path(os.environ["SILVAPOINT_DATA"])


@pytest.fixture(scope="session")
def scans(data):
    return data / "terrestrial"


@pytest.fixture(scope="session")
def airborne(data):
    return data / "airborne"


@pytest.fixture(scope="session")
def landscape(tmp_path_factory):
    """A simulated landscape of 16 stands, in four tiles that are 200 m wide."""
    folder = tmp_path_factory.mktemp("landscape")
    silvapoint.species_example(output=folder, stands=4, seed=1)
    return folder


@pytest.fixture(scope="session")
def tree():
    """A simulated tree of some 40,000 points."""
    return silvapoint.simulate(seed=101, scene="tree", form="oak", spacing=0.03).cloud


@pytest.fixture(scope="session")
def plot():
    """A simulated plot on a slope."""
    return silvapoint.simulate(seed=102, plot_size=12, slope=20, spacing=0.1, scans=3).cloud


@pytest.fixture(scope="session")
def tree_labels(tree):
    return silvapoint.segment(tree)


@pytest.fixture(scope="session")
def plot_labels(plot):
    return silvapoint.segment(plot)


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """The engine's wheel, the CloudCompare ZIP, that plugin's wheel and the QGIS ZIP."""
    from release.package import package

    return package(tmp_path_factory.mktemp("dist"), {"email": "publisher@example.org"})


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new user's Silvapoint folder. It and the temporary folder have non-ASCII names."""
    user = tmp_path / "forêt 森林"
    (user / "tmp").mkdir(parents=True)
    monkeypatch.setenv("SILVAPOINT_HOME", str(user / "silvapoint"))
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(user))
    monkeypatch.delenv("SILVAPOINT_ENGINE", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(user / "tmp"))
    return user / "silvapoint"


@pytest.fixture
def stub_engine(tmp_path, home, monkeypatch):
    """Make the engine a real environment whose tool server is the given code."""

    def install(code="", version=silvapoint.__version__):
        environment = tmp_path / "stub"
        venv.create(environment)
        paths = {"base": environment, "platbase": environment}
        package = Path(sysconfig.get_path("purelib", "venv", paths), "silvapoint")
        (package / "tools").mkdir(parents=True)
        (package / "__init__.py").write_text(f"__version__ = '{version}'")
        (package / "tools" / "serve.py").write_text(code, encoding="utf-8")
        monkeypatch.setenv("SILVAPOINT_ENGINE", str(environment))
        return environment

    return install


@pytest.fixture
def command():
    def run(*arguments, **options):
        line = [sys.executable, "-X", "utf8", "-m", "silvapoint", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, encoding="utf-8", **options)

    return run


@pytest.fixture
def streamed(monkeypatch):
    """Stream even a small cloud, in many pieces. Returns the list of tiles that get labelled."""
    monkeypatch.setattr(MemoryBudget, "points_in_memory", lambda budget: 60_000)
    monkeypatch.setattr(source, "PIECE", 30_011)
    monkeypatch.setattr(spill, "BATCH", 17_000)
    tiles, predict = [], prediction.predict_tile
    monkeypatch.setattr(prediction, "predict_tile", lambda *job: tiles.append(1) or predict(*job))
    return tiles


@pytest.fixture(scope="session")
def unsorted(plot, tmp_path_factory):
    """The plot as a shuffled LAZ file with noise and a stray point, and its labels from memory."""
    path, rng = tmp_path_factory.mktemp("unsorted") / "plot.laz", np.random.default_rng(0)
    xyz = rng.permutation(plot.xyz) + MAP_ORIGIN
    xyz[-1] += [40_000, 40_000, 0]
    fields = {
        "index": np.arange(len(xyz), dtype="i4"),
        "classification": 7 * (rng.random(len(xyz)) < 0.01),
    }
    silvapoint.write_cloud(path, Cloud(xyz, fields))
    return path, silvapoint.segment(path)
