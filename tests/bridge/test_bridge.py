import ast
import os
import shutil
import subprocess
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import pytest

from silvapoint import bridge
from silvapoint.bridge import install, processes, pythons

QUIET = bridge.Monitor()
posix = pytest.mark.skipif(sys.platform == "win32", reason="uses shell scripts or signals")


class Watcher(bridge.Monitor):
    def __init__(self, cancel_at=None):
        self.stages, self.polls, self.cancel_at = [], 0, cancel_at

    def report(self, share, stage):
        self.stages.append(stage)

    def cancelled(self):
        self.polls += 1
        return self.cancel_at in self.stages


def which_within(folder, name, path):
    """The machine's own Pythons stay out of sight."""
    return str(folder / name) if (folder / name).exists() else None


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def test_the_bridge_needs_only_the_standard_library_of_python_3_8():
    for path in Path(bridge.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 8))):
            if isinstance(node, ast.Import):
                assert {alias.name for alias in node.names} <= sys.stdlib_module_names
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 1 or node.module in sys.stdlib_module_names


@pytest.mark.slow
def test_the_real_engine_streams_progress_and_errors(home, tmp_path):
    engine, watcher = bridge.use_existing(Path(sys.prefix), QUIET), Watcher()
    assert bridge.find_engine(QUIET) == engine and engine.ready
    output = home.parent / "arbre é.laz"
    summary = engine.run("simulate", {"output": output, "scene": "tree", "spacing": 0.1}, watcher)
    assert str(output) in summary and output.exists()
    assert watcher.stages[0] == "Growing" and watcher.stages[-1] == "Done"
    with pytest.raises(bridge.EngineError, match=r"^Seed .* not -1\.$"):
        engine.run("simulate", {"seed": -1}, QUIET)


def test_the_hosts_settings_do_not_reach_the_engine(stub_engine, tmp_path, monkeypatch):
    host = tmp_path / "host"
    stub_engine(
        "import json, os, sys\n"
        "print(json.dumps({'event': 'result', 'text': repr((dict(os.environ), sys.prefix))}))"
    )
    leaks = ("PYTHONHOME", "PYTHONPATH", "PYTHONEXECUTABLE", "PROJ_DATA", "QT_PLUGIN_PATH")
    for name in (*leaks, "PIP_TARGET", "OSGEO4W_ROOT"):
        monkeypatch.setenv(name, str(host))
    monkeypatch.setenv("PATH", os.pathsep.join([str(host / "bin"), str(tmp_path)]))
    monkeypatch.setenv("HTTPS_PROXY", "kept")
    seen, prefix = ast.literal_eval(bridge.find_engine(QUIET).run("any", {}, QUIET))
    assert not {*leaks, "PIP_TARGET"} & set(seen)
    assert (seen["PATH"], seen["HTTPS_PROXY"]) == (str(tmp_path), "kept")
    assert Path(prefix) == tmp_path / "stub"


@posix
def test_cancel_ends_even_an_engine_that_will_not_stop(stub_engine, tmp_path):
    stub_engine(
        "import json, os, signal, time\n"
        "signal.signal(signal.SIGTERM, signal.SIG_IGN)\n"
        f"open({str(tmp_path / 'pid')!r}, 'w').write(str(os.getpid()))\n"
        "time.sleep(0.3)\n"
        "print(json.dumps({'event': 'progress', 'share': 0.5, 'stage': 'Sleeping'}))\n"
        "time.sleep(30)\n"
        f"open({str(tmp_path / 'finished')!r}, 'w')"
    )
    watcher = Watcher(cancel_at="Sleeping")
    with pytest.raises(bridge.Cancelled):
        bridge.find_engine(QUIET).run("any", {}, watcher)
    assert watcher.polls > 3 and not (tmp_path / "finished").exists()
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert not list(Path(tempfile.gettempdir()).iterdir())


def test_another_version_is_noticed(stub_engine):
    environment = stub_engine(version="0.0.1")
    engine = bridge.find_engine(QUIET)
    assert (
        not engine.ready and f"0.0.1, but this plugin needs {bridge.VERSION}" in engine.describe()
    )
    with pytest.raises(bridge.EngineError, match=r"0\.0\.1"):
        bridge.use_existing(environment, QUIET)


def test_a_set_up_that_broke_off_is_not_ready(stub_engine, home, monkeypatch):
    home.mkdir()
    stub_engine().rename(home / "engine")
    monkeypatch.delenv("SILVAPOINT_ENGINE")
    assert bridge.find_engine(QUIET).ready
    (home / "engine" / install.UNFINISHED).touch()
    assert "not set up" in bridge.find_engine(QUIET).describe()


def test_damaged_settings_are_forgotten(home):
    bridge.remember("topic", {"a": "é"})
    assert bridge.recall("topic") == {"a": "é"}
    (home / "settings" / "topic.json").write_text("{")
    assert bridge.recall("topic") == {}


@posix
def test_the_host_program_is_never_started_as_python(tmp_path, monkeypatch):
    host = script(tmp_path / "host" / "CloudCompare", f"echo > {tmp_path}/started")
    script(tmp_path / "bin" / "python3.14", "echo 3.14.False")  # 32-bit
    script(tmp_path / "bin" / "python3", "echo 3.11.True")
    good = script(tmp_path / "bin" / "python", "echo 3.14.True")
    monkeypatch.setattr(shutil, "which", partial(which_within, tmp_path / "bin"))
    monkeypatch.setattr(sys, "executable", str(host))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert pythons.suitable_python(tmp_path, QUIET) == good
    assert not (tmp_path / "started").exists()


@posix
def test_python_is_fetched_where_there_is_none(tmp_path, monkeypatch):
    monkeypatch.setattr(pythons, "candidates", lambda: iter([]))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:/bin:/usr/bin")
    script(tmp_path / "bin" / "uv", "echo no route; exit 1")
    with pytest.raises(bridge.EngineError, match=r"\(no route\)\. Install one"):
        pythons.suitable_python(tmp_path, QUIET)
    template = script(tmp_path / "template", "echo 3.14.True")
    script(tmp_path / "bin" / "uv", f'mkdir -p "$5/cp/bin" && cp {template} "$5/cp/bin/python3"')
    assert pythons.suitable_python(tmp_path, QUIET) == tmp_path / "python/cp/bin/python3"


@pytest.mark.skipif(sys.platform != "linux", reason="uses a shell script; macOS has one build")
@pytest.mark.parametrize(
    ("driver", "build"),
    [
        ("exit 9", "cpu"),
        ("echo '| CUDA Version: 11.4 |'", "cpu"),
        ("echo '| CUDA Version: 12.8 |'", "cu126"),
        ("echo '| CUDA Version: 13.0 |'", "cu130"),
    ],
)
def test_torch_suits_the_driver(tmp_path, monkeypatch, driver, build):
    script(tmp_path / "nvidia-smi", driver)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert install.torch_build(QUIET) == build


@posix
def test_set_up_takes_only_wheels_and_resumes_after_a_broken_download(tmp_path):
    environment, calls = tmp_path / "engine", tmp_path / "calls"
    script(
        environment / "bin" / "python",
        f'echo "$@" >> {calls}\n'
        f'case "$*" in *--constraint*) [ -e {tmp_path}/online ] || '
        "{ echo ERROR: connection reset; exit 1; };; esac",
    )
    (environment / "downloaded").touch()
    with pytest.raises(bridge.EngineError, match="connection reset"):
        install.set_up(environment, ["engine.whl"], QUIET)
    assert (environment / install.UNFINISHED).exists()
    (tmp_path / "online").touch()
    install.set_up(environment, ["engine.whl"], QUIET)
    assert (environment / "downloaded").exists() and not (environment / install.UNFINISHED).exists()
    installs = [line for line in calls.read_text().splitlines() if "pip install" in line]
    assert installs and all("--only-binary=:all:" in line for line in installs)


@posix
def test_an_engine_on_another_python_is_built_anew(tmp_path, monkeypatch):
    environment = tmp_path / "engine"
    python = environment / "bin" / "python"
    old = f"exec {sys.executable} -c \"import sys; sys.version = '3.11.7'; $6\""
    script(python, old)
    (environment / "pyvenv.cfg").touch()
    new = script(
        tmp_path / "new",
        f"mkdir {environment}/bin && echo '#!/bin/sh' > {python} && chmod +x {python}",
    )
    monkeypatch.setattr(install, "suitable_python", lambda *_: new)
    install.set_up(environment, ["engine.whl"], QUIET)
    assert not (environment / "pyvenv.cfg").exists()


def test_set_up_spares_a_folder_that_is_not_an_environment(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(bridge.EngineError, match="in use for something else"):
        install.set_up(tmp_path, ["engine.whl"], QUIET)
    assert (tmp_path / "thesis.txt").exists()


def test_output_without_a_final_newline_is_read():
    command = processes.python_command(sys.executable, "-c", "print('é', end='')")
    assert processes.run(command, QUIET) == (0, ["é"])


@pytest.mark.slow
def test_the_packages_hold_what_users_need(built):
    wheel, archive, plugin_wheel = built[:3]
    with zipfile.ZipFile(wheel) as engine:
        assert engine.getinfo("silvapoint_models/weights/default.safetensors").file_size < 8e6
        assert "silvapoint/evaluation/templates/report.html" in engine.namelist()
    with zipfile.ZipFile(archive) as zipped, zipfile.ZipFile(plugin_wheel) as installable:
        files = {name for name in zipped.namelist() if not name.endswith("/")}
        assert {name.split("/")[0] for name in files} == {"silvapoint_cc"}
        assert f"silvapoint_cc/{wheel.name}" in files and files <= set(installable.namelist())
        points = next(name for name in installable.namelist() if name.endswith("entry_points.txt"))
        assert b"[cloudcompare.plugins]" in installable.read(points)
    assert archive.stat().st_size < 20e6


def test_run_py_needs_no_installed_package():
    runner = Path(__file__).parents[2] / "run.py"
    done = subprocess.run([sys.executable, "-S", runner, "--help"], capture_output=True, text=True)
    assert done.returncode == 0 and "run.py demo" in done.stdout
