"""What the tests of streaming, resuming and clusters share."""

import numpy as np

from silvapoint.jobs import OutputFile
from silvapoint.jobs.records import read_record
from silvapoint.jobs.workspace import workspace_path

MAP_ORIGIN = np.array([512_300.0, 5_412_300.0, 300.0])
# At this budget, clouds of over two million points are streamed.
SMALL = {"memory": 1, "tile_size": 8}


class Cancelled(Exception):
    pass


def record_of(path):
    return read_record(OutputFile(path))


def work_path(path):
    return workspace_path(OutputFile(path))


def cancel_at(limit):
    def progress(share, stage):
        if share > limit:
            raise Cancelled

    return progress
