"""A disk that is full or read-only gives its true cause, or does no harm."""

import errno
import io
import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.caching import FunctionCache

from silvapoint.io import Cloud
from silvapoint.io.points import las_writer, npy, ply, text_writer
from silvapoint.io.points.chunks import WriteOptions
from silvapoint.io.points.copc import write_copc
from silvapoint_models.parallel import kernel

WRITERS = {
    ".laz": las_writer.write,
    ".las": las_writer.write,
    ".copc.laz": lambda stream, pieces, options: write_copc(stream, *pieces),
    ".ply": ply.write,
    ".npy": npy.write,
    ".pts": text_writer.write,
}
FULL = OSError(errno.ENOSPC, "No space left on device")


class SmallDisk(io.BytesIO):
    def __init__(self, room, failure):
        super().__init__()
        self.room, self.failure = room, failure

    def write(self, content):
        if self.tell() + memoryview(content).nbytes > self.room:
            raise self.failure
        return super().write(content)


@pytest.mark.parametrize("suffix", WRITERS)
@pytest.mark.parametrize("share", [0, 0.5, 0.99999])
@pytest.mark.parametrize("failure", [FULL, KeyboardInterrupt()])
def test_a_failed_write_raises_its_true_cause(suffix, share, failure):
    cloud, whole = Cloud(np.random.default_rng(0).random((5000, 3))), io.BytesIO()
    WRITERS[suffix](whole, [cloud], WriteOptions(suffix))
    with pytest.raises(type(failure)) as caught:
        WRITERS[suffix](
            SmallDisk(share * len(whole.getvalue()), failure), [cloud], WriteOptions(suffix)
        )
    assert caught.value is failure


def test_kernels_run_when_their_code_cannot_be_saved(monkeypatch):
    def fail(*arguments):
        raise FULL

    monkeypatch.setattr(FunctionCache, "save_overload", fail)
    assert kernel(lambda number: number + 1)(2) == 3


def test_kernels_run_without_any_writable_folder(tmp_path):
    # A file in a folder's place stops even an administrator.
    (blocked := tmp_path / "__pycache__").touch()
    (tmp_path / "script.py").write_text(
        "from silvapoint_models.parallel import kernel\nprint(kernel(lambda n: n + 1)(2))"
    )
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], env=os.environ | folders, capture_output=True
    )
    assert done.stdout.strip() == b"3", done.stderr
