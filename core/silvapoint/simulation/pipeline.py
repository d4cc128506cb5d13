"""Grow a stand, scan it, and write the points with their truth."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from silvapoint import jobs
from silvapoint.errors import SilvapointError
from silvapoint.io import Cloud, check_writable
from silvapoint.io.formats import write_pieces
from silvapoint.io.inputs import PathLike
from silvapoint.jobs import provenance
from silvapoint.progress import Progress, portion
from silvapoint.reports.files import paths_of
from silvapoint.simulation import stands
from silvapoint.simulation.results import SimulationResult
from silvapoint.simulation.scanner import Scanner, pilot_scan, scan

MOST_POINTS = 100_000_000
DEFAULT_SPACING = {"plot": 0.05, "tree": 0.012}  # metres at a range of 10 m


@dataclass(frozen=True, kw_only=True)
class SimulationOptions:
    """As the options of ``simulate``. Lengths are metres, and the slope is in degrees."""

    seed: int
    scene: str
    form: str
    leaves: bool
    spacing: float | None
    scans: int
    scanner: str
    plot_size: float
    slope: float
    understorey: float
    wind: float | None
    registration: float | None


def _grow_stand(rng: np.random.Generator, options: SimulationOptions) -> stands.Stand:
    if options.scene == "tree":
        return stands.single_tree(rng, options.form, options.leaves, options.scans)
    return stands.plot(
        rng,
        form=options.form,
        leaf_on=options.leaves,
        scans=options.scans,
        size=options.plot_size,
        slope_degrees=options.slope,
        understorey=options.understorey,
    )


def _draw_scanner(rng: np.random.Generator, options: SimulationOptions) -> Scanner:
    if options.scanner == "ideal":
        scanner = Scanner()
    else:
        scanner = Scanner.draw(rng, mobile=options.scanner == "mobile")
    if options.wind is not None:
        scanner = replace(scanner, wind=options.wind)
    if options.registration is not None:
        scanner = replace(scanner, registration=options.registration)
    return scanner


def _check_size(
    rng: np.random.Generator, stand: stands.Stand, scanner: Scanner, spacing: float
) -> None:
    """Refuse a scan of too many points. Coarse scans from few positions are not checked."""
    if spacing >= 0.02 and len(stand.positions) <= 20:
        return
    expected = pilot_scan(rng, stand.scene, stand.positions, scanner) / spacing**2
    if expected > MOST_POINTS:
        raise SilvapointError(
            f"That would give about {expected / 1e6:,.0f} million points, and the limit is "
            f"{MOST_POINTS / 1e6:.0f} million. Widen 'spacing' or lower 'scans'."
        )


def _output_files(cloud: Path) -> list[jobs.OutputFile]:
    check_writable(cloud)
    return [
        jobs.OutputFile(cloud),
        jobs.OutputFile(cloud.with_name(f"{cloud.stem}_trees.csv"), named=False),
        jobs.OutputFile(cloud.with_name(f"{cloud.stem}_scanners.csv"), named=False),
    ]


def _write(result: SimulationResult, job: jobs.Job) -> None:
    from silvapoint.io.table_writer import write_table

    cloud_path, trees_path, scanners_path = map(job.path, result.written)
    rows = [asdict(tree) for tree in result.trees]
    write_table(trees_path, {name: np.array([row[name] for row in rows]) for name in rows[0]})
    x, y, z = np.asarray(result.cloud.scanners).T
    write_table(scanners_path, {"scan_id": np.arange(len(x)) + 1, "x": x, "y": y, "z": z})
    write_pieces(cloud_path, [result.cloud], provenance.as_text())


def simulate_scan(
    output: PathLike | None, options: SimulationOptions, progress: Progress
) -> SimulationResult:
    outputs = [] if output is None else _output_files(Path(output))
    spacing = options.spacing or DEFAULT_SPACING[options.scene]

    def work(job: jobs.Job) -> SimulationResult:
        progress(0, "Growing")
        # Separate streams, so that the same forest can be scanned in different ways.
        growth_rng, scanner_rng, noise_rng = np.random.default_rng(options.seed).spawn(3)
        stand = _grow_stand(growth_rng, options)
        scanner = _draw_scanner(scanner_rng, options)
        _check_size(scanner_rng, stand, scanner, spacing)
        scanning = portion(progress, 0.1, 0.9)
        returns = scan(noise_rng, stand.scene, stand.positions, scanner, spacing, scanning)
        fields = {
            "true_component": returns.component,
            "true_fuel_class": returns.fuel_class,
            "true_tree_id": returns.tree_id,
            "scan_id": returns.scan_id,
        }
        cloud = Cloud(returns.xyz.round(4), fields, scanners=stand.positions)
        result = SimulationResult(cloud, stand.trees, paths_of(outputs))
        if outputs:
            progress(0.9, "Writing")
            _write(result, job)
        return result

    result = jobs.run(outputs, work)
    progress(1, "Done")
    return result
