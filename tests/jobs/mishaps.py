"""Run tools in processes that are killed, meet a locked file or fill their disk.

Each run is forked from one warm process, so that it is quick and dies of a real SIGKILL.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import silvapoint


def contents(folder, hidden=False):
    """The bytes of each file below ``folder``, by name."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    shown = (name for name in names if hidden or not any(p.startswith(".") for p in name.parts))
    return {name.as_posix(): (folder / name).read_bytes() for name in shown}


def refuse_renaming(path, late):
    """An audit hook that treats ``path`` as Windows treats an open file.

    One that is opened ``late`` passes the check before the work, which renames it to itself.
    """

    def hook(event, arguments):
        if event in ("os.rename", "os.remove"):
            names = [str(name) for name in arguments[:2]]
            if str(path) in names and not (late and names[0] == names[1]):
                raise PermissionError(13, "The file is being used by another process", str(path))

    return hook


def kill_at(moment):
    """An audit hook that dies just before the ``moment``-th change of a name on disk."""
    changes = []

    def hook(event, arguments):
        if event in ("os.rename", "os.remove", "os.rmdir") and arguments[0] != arguments[1]:
            changes.append(event)
            if len(changes) == moment:
                os.kill(os.getpid(), signal.SIGKILL)

    return hook


def attempt(tool, arguments, kill=None, lock=None, late=True, room=None):
    if kill:
        sys.addaudithook(kill_at(kill))
    if lock:
        sys.addaudithook(refuse_renaming(lock, late))
    if room:
        import resource

        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))
    stages = []
    try:
        getattr(silvapoint, tool)(**arguments, progress=lambda _, stage: stages.append(stage))
    except silvapoint.SilvapointError as error:
        return {"status": "failed", "error": str(error), "stages": stages}
    except BaseException as error:
        return {"status": "crashed", "error": repr(error), "stages": stages}
    return {"status": "done", "stages": stages}


def serve():
    # No LAZ here: the threads of its codec would not survive a fork.
    xyz = silvapoint.simulate(seed=3, scene="tree", form="pole", spacing=0.04).cloud.xyz
    with tempfile.TemporaryDirectory() as folder:
        silvapoint.qsm(xyz, Path(folder, "trees"), point_format="las")
        silvapoint.fuels(xyz, Path(folder, "fuels"), point_format="las")
    for line in sys.stdin:
        if not (child := os.fork()):
            try:
                signal.alarm(120)
                print(json.dumps(attempt(**json.loads(line))), flush=True)
            finally:
                os._exit(0)
        if status := os.waitpid(child, 0)[1]:
            outcome = "killed" if status == signal.SIGKILL else "crashed"
            print(json.dumps({"status": outcome, "error": f"status {status}"}), flush=True)


class Runner:
    def __init__(self):
        if not hasattr(os, "fork"):
            pytest.skip("this system cannot fork")
        command = [sys.executable, "-B", "-W", "ignore", __file__]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self._process = subprocess.Popen(command, **pipes, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def __call__(self, tool, arguments, **mishap):
        request = json.dumps({"tool": tool, "arguments": arguments, **mishap}, default=str)
        print(request, file=self._process.stdin, flush=True)
        outcome = json.loads(self._process.stdout.readline())
        assert outcome["status"] != "crashed", outcome["error"]
        return outcome


if __name__ == "__main__":
    serve()
