"""The QGIS installations to test in: the prefixes in SILVAPOINT_QGIS, or else Debian's."""

import json
import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

NAMED = [Path(name) for name in os.environ.get("SILVAPOINT_QGIS", "").split(os.pathsep) if name]
DEBIAN = [Path("/usr")] if Path("/usr/bin/qgis_process").exists() else []
PREFIXES = NAMED or DEBIAN


@dataclass
class Qgis:
    prefix: Path
    environment: dict

    @staticmethod
    def with_plugin(prefix, archive, folder):
        """A new profile in ``folder`` that has the ZIP's plugin, and this Python as its engine."""
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder / "plugins")
        (folder / "tmp").mkdir()
        path = [
            folder_name
            for folder_name in os.environ["PATH"].split(os.pathsep)
            if not folder_name.startswith(sys.prefix)
        ]
        settings = {
            # QGIS takes its Python's libraries from the first python3 on the path.
            "PATH": os.pathsep.join([str(prefix / "bin"), *path]),
            "LANG": "C.UTF-8",
            "QT_QPA_PLATFORM": "offscreen",
            "QGIS_PLUGINPATH": folder / "plugins",
            "QGIS_CUSTOM_CONFIG_PATH": folder / "profile",
            "TMPDIR": folder / "tmp",
            "SILVAPOINT_HOME": folder / "home",
            "SILVAPOINT_ENGINE": sys.prefix,
        }
        qgis = Qgis(prefix, os.environ | {name: str(value) for name, value in settings.items()})
        enabled = qgis.process("plugins", "enable", "silvapoint_qgis")
        assert enabled.returncode == 0, enabled.stderr
        return qgis

    def start(self, program, *arguments, **variables):
        is_conda = (self.prefix / "conda-meta").exists()
        activated = ["micromamba", "run", "-p", self.prefix] if is_conda else []
        line = map(str, [*activated, self.prefix / "bin" / program, *arguments])
        return subprocess.run(
            list(line),
            env=self.environment | variables,
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )

    def process(self, *arguments, **variables):
        # Debian's wrapper script passes an option that the program does not know.
        binary = (self.prefix / "bin/qgis_process.bin").exists()
        return self.start("qgis_process.bin" if binary else "qgis_process", *arguments, **variables)

    def attempt(self, algorithm, values, **variables):
        pairs = [
            f"{key}={item}"
            for key, value in values.items()
            for item in (value if isinstance(value, list) else [value])
        ]
        return self.process("--json", "run", f"silvapoint:{algorithm}", "--", *pairs, **variables)

    def run(self, algorithm, values=(), **more):
        done = self.attempt(algorithm, dict(values) | more)
        assert done.returncode == 0, done.stdout[-1500:] + done.stderr[-1500:]
        return json.loads(done.stdout[done.stdout.index("{") :])["results"]
