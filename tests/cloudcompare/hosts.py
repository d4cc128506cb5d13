"""Start the scenario in the real CloudCompare or in the double."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

HERE = Path(__file__).parent


def user_environment(folder):
    """A new user, whose home and temporary folder have non-ASCII names."""
    home = folder / "forêt 森林"
    (home / "tmp").mkdir(parents=True, exist_ok=True)
    kept = {n: v for n, v in os.environ.items() if n not in ("VIRTUAL_ENV", "SILVAPOINT_ENGINE")}
    (home / "config").mkdir(exist_ok=True)
    (home / "config/user-dirs.dirs").write_text(
        f'XDG_DOCUMENTS_DIR="{folder}/documents"\n', "utf-8"
    )
    venv = str(Path(sys.executable).parent)
    path = [entry for entry in kept["PATH"].split(os.pathsep) if entry != venv]
    return kept | {
        "PATH": os.pathsep.join(path),
        "LANG": "C.UTF-8",
        "SILVAPOINT_HOME": str(home / "silvapoint"),
        "XDG_CONFIG_HOME": str(home / "config"),
        "TMPDIR": str(home / "tmp"),
    }


def play(host, archive, folder, engine=None, minutes=""):
    """What the scenario saw. ``folder`` holds plot.npy; without an ``engine``, one is set up.

    ``host`` is "real" or a version of the double. With ``minutes``, it also fine-tunes.
    """
    environment = user_environment(folder) | {
        "SCENARIO_FOLDER": str(folder),
        "SCENARIO_MINUTES": str(minutes),
    }
    if engine:
        environment["SCENARIO_ENGINE"] = str(engine)
    plugins, driver = folder / "plugins", folder / "driver"
    with zipfile.ZipFile(archive) as zipped:
        zipped.extractall(plugins)
    driver.mkdir()
    shutil.copy(HERE / "scenario.py", driver)
    if host == "real":
        settings = Path(environment["XDG_CONFIG_HOME"], "CCCorp")
        settings.mkdir(parents=True)
        (settings / "CloudCompare:PythonRuntime.Settings.conf").write_text(
            f"[General]\nPluginPaths={plugins}, {driver}\n"
        )
        # xvfb-run itself cannot cope with a space in TMPDIR.
        scratch = f"TMPDIR={environment.pop('TMPDIR')}"
        screen = ["xvfb-run", "-a", "-s", "-screen 0 1280x800x24", "env", scratch]
        command = [*screen, os.environ["SILVAPOINT_CLOUDCOMPARE"]]
    else:
        environment["QT_QPA_PLATFORM"] = "offscreen"
        command = [sys.executable, "-B", HERE / "double_window.py", host, plugins, driver]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=900)
    assert (folder / "seen.json").exists(), done.stdout[-2000:] + done.stderr[-2000:]
    seen = json.loads((folder / "seen.json").read_text())
    assert "failure" not in seen, seen["failure"]
    return seen
