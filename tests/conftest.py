import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

import hypothesis
import pytest

import silvapoint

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
