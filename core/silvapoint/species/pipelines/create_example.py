"""Simulate a landscape to try the species tools on."""

from pathlib import Path

from silvapoint import jobs, messages
from silvapoint.io.inputs import PathLike
from silvapoint.progress import Progress, silent
from silvapoint.simulation.landscape import simulate_landscape
from silvapoint.species.data.example import write_example
from silvapoint.species.results import SpeciesResult


def create_example(
    output: PathLike, stands: int, seed: int = 0, progress: Progress = silent
) -> SpeciesResult:
    """Fill the new or empty folder ``output`` with a square of ``stands`` by ``stands`` stands."""
    folder = Path(output)

    def work(job: jobs.Job) -> SpeciesResult:
        progress(0, "Simulating")
        landscape = simulate_landscape(stands, seed)
        progress(0.6, "Writing")
        write_example(job.path(folder), landscape)
        messages.note("These data are simulated; README.txt lists them.")
        return SpeciesResult(written=[folder])

    result = jobs.run([jobs.OutputFolder(folder)], work, key=[stands, seed])
    progress(1, "Done")
    return result
