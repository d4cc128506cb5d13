"""What the benchmarks share. They run on Linux and macOS."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

SILVAPOINT = Path(sys.executable).with_name("silvapoint")


def data_folder():
    if not os.environ.get("SILVAPOINT_DATA"):
        sys.exit("Skipped: SILVAPOINT_DATA does not name the folder of real scans.")
    return Path(os.environ["SILVAPOINT_DATA"])


@dataclass(order=True)
class Cost:
    seconds: float
    gibibytes: float
    cpu_seconds: float


def cost_of(*command):
    """Wall time and peak memory of a whole command."""
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"Failed: {command}")
    return Cost(
        time.perf_counter() - start,
        usage.ru_maxrss / 2 ** (30 if sys.platform == "darwin" else 20),
        usage.ru_utime + usage.ru_stime,
    )


def median_costs(commands, rounds=5):
    """The median run of each command. They take turns, so that a busy moment hits all alike."""
    costs = [[cost_of(*command) for command in commands] for _ in range(rounds)]
    return [sorted(runs)[rounds // 2] for runs in zip(*costs, strict=True)]
