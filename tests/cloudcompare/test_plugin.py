"""The packaged plugin in the pycc double, without Qt, with the real engine behind it."""

import gc
import importlib
import inspect
import json
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import cccorelib
import numpy as np
import pycc
import pytest

import silvapoint
from silvapoint.io import Cloud

SHIFT = (-500_000.0, -5_000_000.0, 0.0)
SEPARATE, SPLIT = "Separate wood and leaves", "Split into wood, leaf and ground clouds"
EVALUATE = "Evaluate against a scalar field"


@pytest.fixture(scope="module")
def plugins(built, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins é")
    with zipfile.ZipFile(built[1]) as archive:
        archive.extractall(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield folder


@pytest.fixture
def use(plugins, home, monkeypatch):
    """Choose a menu entry; returns the error that the user is shown, if any."""
    pycc._reset()
    monkeypatch.setenv("SILVAPOINT_ENGINE", sys.executable)
    menu = importlib.import_module("silvapoint_cc").Silvapoint().getActions()

    def choose(name):
        pycc._state.errors.clear()
        next(action for action in menu if action._name == name)._target()
        assert len(pycc._state.errors) <= 1 and not pycc.GetInstance()._frozen
        assert not list(Path(tempfile.gettempdir()).iterdir())
        return "".join(pycc._state.errors)

    return choose


def selected(xyz, name="tree", scale=1.0, **fields):
    cloud = pycc.ccPointCloud(*(xyz * scale).T)
    cloud.setName(name)
    cloud.setGlobalShift(*SHIFT)
    cloud.setGlobalScale(scale)
    for field, values in fields.items():
        cloud.addScalarField(field, values)
    pycc.GetInstance().addToDB(cloud)
    pycc.GetInstance().setSelectedInDB(cloud, True)
    return cloud


def fields(cloud):
    return {field._name: field._values() for field in cloud._fields}


def test_the_plugin_loads_without_engine_or_torch_and_says_what_to_do(plugins, home):
    code = (
        f"import sys; sys.path += [{str(plugins)!r}, {str(Path(pycc.__file__).parent)!r}]\n"
        "sys.modules.update(dict.fromkeys(['torch', 'numba', 'scipy', 'silvapoint', 'PySide6']))\n"
        "import pycc, silvapoint_cc\n"
        "pycc.GetInstance().setSelectedInDB(pycc.ccPointCloud([0], [0], [0]), True)\n"
        "silvapoint_cc.Silvapoint().getActions()[0]._target()\n"
        "print(pycc._state.errors)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "not set up yet. Choose 'Engine settings'" in done.stdout


@pytest.mark.parametrize(
    "version",
    [
        "2.13",
        pytest.param("2.14", marks=pytest.mark.slow),
        pytest.param("2.13 with NumPy 2", marks=pytest.mark.slow),
    ],
)
def test_labels_equal_the_engines_and_parts_keep_shift_and_scale(use, plot, plot_labels, version):
    pycc._reset(version)
    cloud = selected(plot.xyz, scale=4.0, truth=plot.fields["true_component"])
    assert use(SEPARATE) == ""
    assert (fields(cloud)["component"] == plot_labels.component).all()
    assert np.allclose(fields(cloud)["wood_prob"], plot_labels.wood_prob, atol=1e-6)
    assert (cloud._displayed._name, cloud._displayed.getMax()) == ("component", 2)
    assert cloud._displayed._scale == "Silvapoint component" and cloud.sfShown()

    assert use(SPLIT) == ""
    gc.collect()
    group = pycc.GetInstance().dbRootObject().getChild(1)
    for number, kind in enumerate(["wood", "leaf", "ground"]):
        part, rows = group.getChild(number), plot_labels.component == [1, 0, 2][number]
        assert (part.getName(), part._shift, part._scale) == (f"tree - {kind}", SHIFT, 4)
        assert (part._points == cloud._points[rows]).all()
        assert (fields(part)["truth"] == plot.fields["true_component"][rows]).all()


@pytest.mark.parametrize("version", ["2.13", "2.14", "2.13 with NumPy 2"])
def test_the_engine_gets_global_coordinates_and_fields(use, version):
    pycc._reset(version)
    cloud = selected(np.array([[1.25, 2.5, 3], [4, 5, 6]]), scale=2.0, truth=[7, 8])
    records = importlib.import_module("silvapoint_cc.clouds").as_records(cloud, ["truth"])
    assert records.tolist() == [(500_001.25, 5_000_002.5, 3, 7), (500_004, 5_000_005, 6, 8)]


@pytest.mark.parametrize("action", [SEPARATE, SPLIT, EVALUATE])
def test_unsuitable_selections(use, action):
    assert "Select one or more point clouds" in use(action)
    pycc.GetInstance().setSelectedInDB(pycc.ccMesh(None), True)
    assert "'Mesh' is not a point cloud" in use(action)
    selected(np.empty((0, 3)), "hollow")
    assert "'hollow' has no points" in use(action)


def test_our_fields_are_replaced_and_the_users_are_kept(use, tree, tree_labels):
    nines = np.full(len(tree), 9.0)
    ours = selected(tree.xyz, component=nines, wood_prob=nines, other=nines)
    theirs = selected(tree.xyz, "mine", Component=nines)
    message = use(SEPARATE)
    assert "mine: It already has a field 'Component'" in message and "'Field prefix'" in message
    assert ".npy" not in message
    assert list(fields(theirs)) == ["Component"] and (fields(theirs)["Component"] == 9).all()
    assert sorted(fields(ours)) == ["component", "other", "wood_prob"]
    assert (fields(ours)["component"] == tree_labels.component).all()
    assert (fields(ours)["other"] == 9).all()


@pytest.mark.slow
def test_a_batch_of_clouds_with_one_name(use, tree, tree_labels):
    first, second = selected(tree.xyz, "a/b"), selected(tree.xyz[::2], "a/b")
    assert use(SEPARATE) == ""
    assert (fields(first)["component"] == tree_labels.component).all()
    assert (fields(second)["component"] == silvapoint.segment(tree.xyz[::2]).component).all()


@pytest.mark.slow
def test_existing_ground_and_noise_classes_reach_the_engine(use, plot):
    classes = np.where((plot.fields["true_component"] == 2) & (plot.xyz[:, 0] > 0), 2, 1)
    classes[:5] = 7
    cloud = selected(plot.xyz, Classification=classes)
    assert use(SEPARATE) == ""
    component = fields(cloud)["component"]
    assert (component[classes == 2] == 2).all() and (component[:5] == -1).all()
    expected = silvapoint.segment(Cloud(plot.xyz, {"classification": classes})).component
    assert (component == expected).all()
    assert use(SPLIT) == ""
    assert pycc.GetInstance()._entities[-1].size() == (expected == -1).sum()


def test_split_and_evaluate_ask_for_labels_first(use, tree):
    selected(tree.xyz)
    assert f"Run '{SEPARATE}'" in use(SPLIT) == use(EVALUATE)


def test_evaluate_prints_the_figures_and_writes_a_report(use, tree, home):
    truth = tree.fields["true_component"]
    selected(tree.xyz, wood=truth, component=truth, intensity=truth * 50)
    assert use(EVALUATE) == ""
    assert re.search(r"tree +[\d,]+ +100\.0", "\n".join(pycc._state.console))
    # Deleting the engine's folder, to uninstall, must cost no result.
    assert len(list(home.parent.glob("Documents/Silvapoint/reports/*.html"))) == 1
    assert not list(home.rglob("*.html"))


def test_a_crashed_engine_gives_one_message(use, tree, stub_engine):
    stub_engine("import os; print('Illegal instruction'); os._exit(132)")
    cloud = selected(tree.xyz)
    assert use(SEPARATE).endswith("stopped unexpectedly (status 132). Illegal instruction")
    assert not fields(cloud)


def test_the_window_stays_responsive_and_cancel_leaves_nothing(use, tree, stub_engine):
    stub_engine(
        "import json, time\n"
        "print(json.dumps({'event': 'progress', 'share': 0.5, 'stage': 'Sleeping'}))\n"
        "time.sleep(30)"
    )
    cloud, pumped = selected(tree.xyz), []

    def press_cancel_after_a_while():
        if "Sleeping" in pycc._state.progress:
            pumped.append(pycc.GetInstance()._frozen)
            pycc._state.cancel = len(pumped) >= 10

    pycc._state.on_events = press_cancel_after_a_while
    assert use(SEPARATE) == ""
    assert pumped == [True] * 10 and not fields(cloud)
    assert pycc._state.console == ["[Silvapoint] Cancelled."]


def test_the_double_has_the_real_signatures(data):
    api = json.loads((data.parent / "reference/pycc_api.json").read_text())
    changes = json.dumps(api["changes_in_2.14"])
    removed = re.findall(r'"removed": \[(.*?)\]', changes.split("pycc.ccScalarField")[0])

    def overloads(owner, name):
        described = api["classes"].get(owner, {})
        found = {**described.get("methods", {}), **described.get("static", {})}.get(name)
        return found or [o for base in described.get("bases", []) for o in overloads(base, name)]

    def arguments(overload):
        return re.findall(r"(?:\(|, )(\w+): ", overload.split(" -> ")[0])

    checked = 0
    for module in (pycc, cccorelib):
        for name, member in vars(module).items():
            qualified = f"{module.__name__}.{name}"
            if name.startswith("_") or getattr(member, "__module__", "") != module.__name__:
                continue
            if inspect.isfunction(member):
                assert api["functions"][qualified][0].startswith("()")
                continue
            for method in vars(member):
                if method.startswith("_") and (
                    method != "__init__" or not overloads(qualified, method)
                ):
                    continue
                ours = [
                    p for p in inspect.signature(getattr(member, method)).parameters if p != "self"
                ]
                real = [arguments(overload) for overload in overloads(qualified, method)]
                made_by_host = name in ("ccScalarField", "CCVector3d") and method == "__init__"
                assert made_by_host or ours in [r[: len(ours)] for r in real], (
                    qualified,
                    method,
                    real,
                )
                assert f'"{method}"' not in "".join(removed)
                checked += 1
    assert checked > 50


def test_marks_are_kept_apart_from_the_models_labels(use):
    labels = {"component": [0, 1, 2, 0], "wood_prob": [0.5, 1, 0, 0.25]}
    cloud = selected(np.eye(4, 3), "tree.segmented", **labels)
    assert "No selected cloud has corrections" in use("Fine-tune on corrections")
    assert not use("Show uncertain points")
    assert fields(cloud)["wood_uncertainty"].tolist() == [1, 0, 0, 0.5]
    assert not use("Mark as wood")
    assert fields(cloud)["component"].tolist() == [1, 1, 2, 1]
    assert np.array_equal(fields(cloud)["wood_correction"], [1, 1, np.nan, 1], equal_nan=True)


@pytest.mark.slow
def test_separating_again_keeps_what_was_marked_by_hand(use, tree, tree_labels):
    marks = np.full(len(tree), np.nan)
    marks[:500] = 1 - tree_labels.component[:500]
    labels = {"component": np.nan_to_num(marks), "wood_prob": tree_labels.wood_prob}
    cloud = selected(tree.xyz, **labels, wood_correction=marks)
    assert use(SEPARATE) == ""
    assert (fields(cloud)["component"][:500] == marks[:500]).all()
    assert (fields(cloud)["component"][500:] == tree_labels.component[500:]).all()
    assert "500 points keep the labels" in "".join(pycc._state.console)


def test_warnings_reach_the_console_as_warnings_even_if_another_cloud_fails(use, tree):
    selected(np.eye(4, 3), "crumbs")
    selected(tree.xyz, "mine", Component=np.zeros(len(tree)))
    assert "1 of 2 clouds failed" in use(SEPARATE)
    assert "Warning: [Silvapoint] crumbs: Too few points" in "".join(pycc._state.console)
