"""The owner of every output: what may be replaced, skipped or resumed, and how it appears.

A tool declares its ``outputs`` and hands its work to ``run``. That locks and checks them
(``workspace``, ``ownership``), lets the work write into hidden folders, notes what made the files
(``provenance``, ``records``), and puts them in place together.
"""

from silvapoint.jobs.job import Job, check, claim, finished_record, run, shared_steps, tidy
from silvapoint.jobs.outputs import Output, OutputFile, OutputFolder

__all__ = [
    "Job",
    "Output",
    "OutputFile",
    "OutputFolder",
    "check",
    "claim",
    "finished_record",
    "run",
    "shared_steps",
    "tidy",
]
