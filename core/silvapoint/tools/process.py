"""Settings for a process that exists only to run one tool."""

import atexit
import gc
import signal
import sys


def prepare_process() -> None:
    # A name that the console cannot show must not end the run.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Unwind when asked to stop, so that half-written files are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Imports make a great many objects and next to no garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)  # nor need the last collection go through them
