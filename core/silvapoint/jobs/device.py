"""Choose between the CPU and a GPU."""

import ctypes
import sys
from importlib.metadata import version

from silvapoint.errors import SilvapointError


def _has_cuda() -> bool:
    """Importing torch takes a second, so first see whether there is a driver for it to use."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    if version("torch").endswith("+cpu"):
        return False
    import torch

    return torch.cuda.is_available()


def choose_device(wanted: str = "auto") -> str:
    """ "cpu" or "cuda", for ``wanted`` of "auto", "cpu" or "cuda"."""
    if wanted != "cpu" and _has_cuda():
        return "cuda"
    if wanted == "cuda":
        raise SilvapointError("No CUDA device is available to torch. Set 'device' to auto or cpu.")
    return "cpu"
