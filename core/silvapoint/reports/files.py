"""The output files of a report, and of a model with its report."""

from collections.abc import Sequence
from pathlib import Path

from silvapoint.errors import SilvapointError
from silvapoint.io.inputs import PathLike
from silvapoint.jobs import OutputFile


def report_files(output: Path, named: bool = True) -> list[OutputFile]:
    """The HTML page and its JSON file. The one at ``output`` counts as ``named`` by the user."""
    path = output / "evaluation.html" if output.is_dir() or not output.suffix else output
    if path.suffix.lower() not in (".html", ".json"):
        raise SilvapointError(f"The report's name must end in .html, not {path.suffix}.")
    files = (
        path if path.suffix.lower() == suffix else path.with_suffix(suffix)
        for suffix in (".html", ".json")
    )
    return [OutputFile(file, named and file == output) for file in files]


def model_and_report(output: PathLike, report: PathLike | None) -> list[OutputFile]:
    model = Path(output)
    page = Path(report or model.with_name(model.stem + ".html"))
    return [OutputFile(model, recorded=False), *report_files(page, named=bool(report))]


def paths_of(outputs: Sequence[OutputFile]) -> list[Path]:
    return [output.path for output in outputs]
