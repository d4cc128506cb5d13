"""The whole scenario with dialogs: in the double, and in CloudCompare where there is one."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hosts import play, user_environment

import silvapoint
from silvapoint.io import Cloud

MAP_ORIGIN = np.array([512_300, 5_412_300, 300])
pytestmark = pytest.mark.slow
real = pytest.mark.skipif(
    not os.environ.get("SILVAPOINT_CLOUDCOMPARE"),
    reason="SILVAPOINT_CLOUDCOMPARE does not name a CloudCompare with its Python runtime",
)


@pytest.mark.parametrize("host", ["2.13", "2.14", pytest.param("real", marks=real)])
def test_the_scenario(host, built, plot, tmp_path, command):
    if host != "real":
        pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)
    xyz, truth = plot.xyz, plot.fields["true_component"]
    if os.environ.get("SILVAPOINT_DATA") and host != "2.14":
        scan = Path(os.environ["SILVAPOINT_DATA"], "terrestrial/plots/spanner_mls_sparse.laz")
        xyz = silvapoint.read_cloud(scan).xyz
        truth = np.arange(len(xyz)) % 2  # this plot has none, and any field will do
    silvapoint.write_cloud(tmp_path / "plot.npy", Cloud(xyz + MAP_ORIGIN, {"truth": truth}))
    set_up = os.environ.get("SILVAPOINT_TEST_SET_UP") and host != "2.14"
    minutes = 0.1 if host != "2.13" else ""
    seen = play(host, built[1], tmp_path, None if set_up else sys.prefix, minutes)
    if minutes:
        assert seen["uncertainty"] == "wood_uncertainty" and Path(seen["offered"]).is_file()
        assert Path(seen["offered"]).parent == tmp_path / "documents/Silvapoint/models"
        assert "spatial blocks" in seen["fine-tune"]["dialogs"][1]

    for name, step in seen.items():
        if isinstance(step, dict) and "dialogs" in step:
            assert step["has_icon"] and not step["unanswered"], name
            assert "unexpected" not in step, step["unexpected"]
    assert "Select one or more" in seen["nothing selected"]["dialogs"][0]
    assert "not set up yet" in seen["engine"]["dialogs"][0]
    assert "is ready" in seen["settings"]["dialogs"][0]
    assert ("forêt 森林" in seen["settings"]["dialogs"][0].split("\n")[0]) == bool(set_up)
    assert "cancelled" in seen["cancel"]
    assert (seen["fields after cancel"], seen["scratch after cancel"]) == (["truth"], [])

    command("segment", tmp_path / "plot.npy", "-o", tmp_path / "expected.npy", check=True)
    expected = np.load(tmp_path / "expected.npy")["component"]
    assert (np.load(tmp_path / "component.npy") == expected).all()
    assert seen["shown"] == [True, "component", 2]
    assert sorted(seen["fields"]) == ["component", "height_above_ground", "truth", "wood_prob"]
    assert seen["remembered"] and "Wood IoU" in seen["evaluate"]["dialogs"][1]
    assert seen["parts"] == {
        f"forêt plot - {kind}": [(expected == code).sum(), [code], seen["shift"]]
        for code, kind in enumerate(["leaf", "wood", "ground"])
    }
    assert len(seen["meshes"]) > 2 and "Basal area" in seen["qsm"]["dialogs"][1]
    assert all(faces > 100 and shift == seen["shift"] for faces, shift in seen["meshes"])
    assert seen["trees"] == {f"tree {n}": [n] for n in range(1, len(seen["trees"]) + 1)}
    assert "Warning: Lidar cannot weigh litter" in seen["fuels"]["dialogs"][1]
    fuel = np.load(tmp_path / "fuel_class.npy")
    assert seen["shown fuel"] == "fuel_class" and sum(seen["fuel parts"].values()) == len(xyz)
    assert seen["fuel parts"]["forêt plot - stem"] == np.sum(fuel == 2) > 1000
    assert seen["shift"][1] < -5e6 and seen["imported"] == []


@real
def test_the_batch_script(built, plot, plot_labels, tmp_path):
    with zipfile.ZipFile(built[1]) as archive:
        archive.extractall(tmp_path)
    scan = tmp_path / "plot.ply"
    silvapoint.write_cloud(scan, Cloud(plot.xyz + MAP_ORIGIN))
    environment = user_environment(tmp_path) | {"QT_QPA_PLATFORM": "offscreen"}

    def batch(*arguments, engine=sys.executable):
        opening = [
            os.environ["SILVAPOINT_CLOUDCOMPARE"],
            "-SILENT",
            "-O",
            "-GLOBAL_SHIFT",
            "AUTO",
            scan,
        ]
        line = [*opening, "-PYTHON_SCRIPT", tmp_path / "silvapoint_cc/batch.py", *arguments]
        settings = environment | {"SILVAPOINT_ENGINE": engine}
        return subprocess.run(line, env=settings, capture_output=True, text=True, cwd=tmp_path)

    done = batch("-o", "out/labelled.ply")
    assert done.returncode == 0, done.stdout
    labelled = silvapoint.read_cloud(tmp_path / "out/labelled.ply")
    assert np.abs(labelled.xyz - plot.xyz - MAP_ORIGIN).max() < 1e-4
    assert (labelled.require("component") == plot_labels.component).all()

    assert batch("-o", "parts/p.bin", "--split", "--ground", "none").returncode == 0
    assert sorted(path.name for path in (tmp_path / "parts").glob("*.bin")) == [
        "p_leaf.bin",
        "p_wood.bin",
    ]

    (tmp_path / "parts/p_wood.bin").write_text("mine")
    refused = batch("-o", "parts/p.bin", "--split")
    assert refused.returncode and "p_wood.bin has been edited" in refused.stdout + refused.stderr
    assert (tmp_path / "parts/p_wood.bin").read_text() == "mine"
    assert batch("-o", "parts/p.bin", "--split", "--overwrite").returncode == 0

    before = scan.read_bytes()
    for done, cause in [
        (batch("-o", "plot.ply"), "may be an input"),
        (batch("-o", "x.bin", engine=""), "--set-up"),
    ]:
        assert done.returncode and cause in done.stdout + done.stderr
    assert scan.read_bytes() == before
