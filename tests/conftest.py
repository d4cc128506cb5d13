import os
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest

import silvapoint

hypothesis.settings.register_profile(
    "quick", max_examples=40, deadline=None, derandomize=True, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("SILVAPOINT_DATA"):
        pytest.skip("SILVAPOINT_DATA does not name the folder of real scans")
    return Path(os.environ["SILVAPOINT_DATA"])


@pytest.fixture(scope="session")
def scans(data):
    return data / "terrestrial"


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


@pytest.fixture
def command():
    def run(*arguments, **options):
        line = [sys.executable, "-X", "utf8", "-m", "silvapoint", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, encoding="utf-8", **options)

    return run
