"""Settings for a process that exists only to run one tool."""

import gc
import signal
import sys


def prepare_process() -> None:
    # Unwind when asked to stop, so that half-written files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make a great many objects and next to no garbage.
    gc.set_threshold(200_000)
