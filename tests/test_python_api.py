"""What a Python program sees of the package."""

import ast
import inspect
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import silvapoint
from silvapoint import SilvapointError
from silvapoint.tools import TOOLS

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "package", [silvapoint, silvapoint.scans, silvapoint.trees, silvapoint.fuel]
)
def test_every_exported_name_is_listed_and_loads(package):
    assert set(package.__all__) <= set(dir(package))
    assert all(getattr(package, name) is not None for name in package.__all__)
    assert not hasattr(package, "misspelt")


@pytest.mark.parametrize("name", TOOLS)
def test_a_verb_lists_its_parameters_and_returns_an_exported_type(name):
    verb = getattr(silvapoint, name)
    signature = inspect.signature(verb)
    assert all(f"\n{parameter} : " in verb.__doc__ for parameter in signature.parameters)
    assert getattr(silvapoint, signature.return_annotation.__name__) is signature.return_annotation


def test_steps_on_arrays_give_what_the_verbs_give(plot):
    labels = silvapoint.segment(plot.xyz, model=silvapoint.load_model())
    options = silvapoint.trees.TreeOptions(wood_density=500)
    inventory = silvapoint.trees.measure(plot.xyz, labels.component, options)
    assert inventory.trees.equals(silvapoint.qsm(plot.xyz, wood_density=500).trees)
    assert isinstance(inventory.cylinders[1], pd.DataFrame)
    fuel = silvapoint.fuel.measure(plot.xyz, labels.component, wood_prob=labels.wood_prob)
    assert fuel.loads.equals(silvapoint.fuels(plot.xyz).loads)
    assert np.array_equal(fuel.fuel_class, silvapoint.fuels(plot.xyz).fuel_class)
    with pytest.raises(SilvapointError, match="'component' must hold one value for each"):
        silvapoint.trees.measure(plot.xyz, labels.component[1:])


def test_a_result_of_several_scans_says_what_it_lacks(tree, tmp_path):
    silvapoint.write_cloud(tmp_path / "in/a.laz", tree)
    result = silvapoint.qsm(tmp_path / "in")
    assert list(result.trees["file"]) == ["a.laz"]
    with pytest.raises(SilvapointError, match="several scans has no 'tree_id'"):
        _ = result.tree_id


@pytest.mark.slow
def test_results_type_check_without_casts(tmp_path, monkeypatch):
    from mypy import api

    (tmp_path / "program.py").write_text(
        "from typing import assert_type\n"
        "import numpy as np, silvapoint\n"
        "cloud: silvapoint.Cloud = silvapoint.read_cloud('plot.laz')\n"
        "labels = silvapoint.segment('plot.laz', model=silvapoint.load_model())\n"
        "assert_type(labels.component, np.ndarray)\n"
        "assert_type(silvapoint.qsm('plot.laz').plot['volume_m3'], float)\n"
        "assert_type(silvapoint.fuels(cloud).metrics.plot['canopy_cover'], float)\n"
        "assert_type(silvapoint.trees.measure(cloud.xyz, labels.component).tree_id, np.ndarray)\n"
        "silvapoint.qsm('plot.laz').volume\n"
    )
    monkeypatch.chdir(ROOT)
    [error, _] = api.run([str(tmp_path / "program.py")])[0].splitlines()
    assert ':9: error: "TreeVolumes" has no attribute "volume"' in error


def test_the_architecture_page_names_every_package_and_nothing_that_is_gone():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    packages = [
        path.parent
        for top in ("core", "models")
        for path in (ROOT / top).glob("*/*/**/__init__.py")
    ]
    assert [path for path in packages if not re.search(rf"[`/]{path.name}[`/]", page)] == []
    paths = set(re.findall(r"`([\w/]+(?:/|\.py))`", page)) - {"tools/NAME_tool.py"}
    folders = [
        ROOT,
        ROOT / "core",
        ROOT / "tests",
        ROOT / "core/silvapoint",
        ROOT / "models/silvapoint_models",
        *packages,
    ]
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []


def test_no_variable_is_called_own_and_no_configuration_comes_from_locals():
    folders = ("core", "models", "cc_plugin", "qgis_plugin", "tests", "benchmarks", "release")
    found = {
        f"{path.relative_to(ROOT)}:{node.lineno}"
        for folder in folders
        for path in (ROOT / folder).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if getattr(node, "id", getattr(node, "arg", None)) in ("own", "locals")
    }
    assert not found
