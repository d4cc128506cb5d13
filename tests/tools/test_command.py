import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import silvapoint
from release.reference import PAGE, reference
from silvapoint import read_cloud, write_cloud
from silvapoint.tools import TOOLS

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_simulate_segment_and_evaluate_work_in_a_non_ascii_folder(tmp_path, command, monkeypatch):
    folder = tmp_path / "forêt 森林"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    scan, out = folder / "plot 1.laz", folder / "étiquettes 1.ply"
    command("simulate", "-o", scan, "--seed", 1, "--scene", "tree", "--spacing", 0.04, check=True)
    done = command("segment", scan, "-o", out, "--progress", check=True)
    assert "% wood" in done.stdout and "100% Done" in done.stderr
    assert (read_cloud(out).fields["component"] == silvapoint.segment(scan).component).all()
    done = command("evaluate", out, "--truth-field", "true_component", cwd=folder, check=True)
    assert "étiquettes 1.ply" in done.stdout and "Wood IoU" in done.stdout
    assert (folder / "evaluation.html").exists() and (folder / "evaluation.json").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["cut.laz", "-o", "out.laz"], "cut.laz: It is"),
        (["missing.laz", "-o", "out.laz"], "no file or folder missing.laz"),
        (["tree.laz", "-o", "./tree.laz"], "also an input"),
        (["tree.laz", "-o", "."], "also an input"),
        (["tree.laz", "-o", "out.e57"], "Cannot write '.e57'"),
        (["tree.laz", "cut.laz", "-o", "out.laz"], "need a folder"),
        (["tree.laz", "-o", "cut.laz/out.laz"], "Cannot write"),
        (["tree.laz", "-o", "out.laz", "--tile-size", "0"], "from 2 to 5000 m"),
        (["tree.laz", "-o", "out.laz", "--model", "best"], "no model 'best'"),
    ],
)
def test_bad_input_gives_one_message_and_changes_nothing(tmp_path, tree, command, arguments, cause):
    write_cloud(tmp_path / "tree.laz", tree)
    (tmp_path / "cut.laz").write_bytes((tmp_path / "tree.laz").read_bytes()[:50_000])
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    done = command("segment", *arguments, cwd=tmp_path)
    assert done.returncode == 1 and cause in done.stderr and done.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_goes_on_past_a_bad_file_and_fails_at_the_end(tmp_path, tree, command):
    write_cloud(tmp_path / "in/b.laz", tree)
    (tmp_path / "in/b.laz").rename(tmp_path / "in/b.copc.laz")
    (tmp_path / "in/a.ply").write_text("not a cloud")
    done = command("segment", tmp_path / "in", "-o", tmp_path / "out")
    assert done.returncode == 1 and "1 of 2 files failed" in done.stderr and "a.ply" in done.stderr
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b.laz"]


def test_python_is_held_to_the_same_bounds(tree):
    with pytest.raises(silvapoint.SilvapointError, match="one of auto, detect, none, not 'yes'"):
        silvapoint.segment(tree, ground="yes")
    with pytest.raises(silvapoint.SilvapointError, match=r"shape \(N, 3\)"):
        silvapoint.segment(tree.xyz.T)


@pytest.mark.slow
def test_doctor_finds_nothing_wrong(command):
    done = command("doctor", check=True)
    assert "torch" in done.stdout and "BAD" not in done.stdout


@pytest.mark.slow
def test_the_demo_leaves_a_cloud_and_a_picture(tmp_path):
    subprocess.run([sys.executable, "-m", "silvapoint.tools.demo", tmp_path], check=True)
    assert set(read_cloud(tmp_path / "labelled.laz").fields["component"]) == {0, 1, 2}
    assert (tmp_path / "labelled.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_starts_without_the_heavy_libraries():
    code = "import sys, silvapoint.tools.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"matplotlib", "numba", "pandas", "scipy", "torch"} & set(loaded)


def test_imports_run_one_way():
    linter = Path(sys.executable).with_name("lint-imports")
    done = subprocess.run([linter, "--no-cache"], cwd=ROOT, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout


def test_the_reference_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "run python -m release.reference"


def test_every_tools_signature_can_be_inspected():
    for name in TOOLS:
        assert "progress" in inspect.signature(getattr(silvapoint, name)).parameters
