"""The ``evaluate`` tool."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.evaluation.comparison import Comparison, Evaluation, compare, recode, summarise
from silvapoint.evaluation.groups import groups_of
from silvapoint.evaluation.metrics import Scores
from silvapoint.evaluation.tables import tables_of
from silvapoint.io import Cloud, read_cloud
from silvapoint.io.cloud import plain_name
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.inputs import Clouds, PathLike, cloud_files, in_memory
from silvapoint.labels import UNLABELLED, Component, Fuel
from silvapoint.progress import Progress, silent
from silvapoint.reports.files import paths_of, report_files
from silvapoint.tools.declaration import Codes, Parameter, parse_codes, tool
from silvapoint.tools.inputs import LeafCodes, Overwrite, WoodCodes


@dataclass(frozen=True)
class Evaluated(Evaluation, messages.Result):
    """An evaluation, and the files that it was written to."""

    written: Sequence[Path] = ()

    def summary(self) -> str:
        parts = [str(table) for table in tables_of(self)]
        if self.ignored_points:
            parts.append(f"{self.ignored_points:,} points without a truth were left out.")
        if self.written:
            parts.append("Wrote " + " and ".join(map(str, self.written)))
        return "\n\n".join(parts)


def class_codes(
    leaf_codes: Codes, wood_codes: Codes, ground_codes: Codes = ""
) -> list[tuple[float, ...]]:
    codes = [parse_codes(given) for given in (leaf_codes, wood_codes, ground_codes)]
    codes = codes if codes[2] else codes[:2]
    if twice := [
        code for code, n in Counter(c for own in codes for c in set(own)).items() if n > 1
    ]:
        raise SilvapointError(f"The code {twice[0]:g} is given for two classes. Set both of them.")
    return codes


def unused_codes(values: np.ndarray, classes: np.ndarray) -> set[float]:
    """Some of the ``values`` (N,) that got no class, leaving out those that mean unlabelled."""
    return {v for v in np.unique(values[classes < 0])[:20] if v >= 0 and v != UNLABELLED}


def _predicted(cloud: Cloud, field: str, of_fuel: bool) -> np.ndarray:
    predicted = cloud.require(field)
    known = np.isin(predicted, list(Fuel if of_fuel else Component)) | np.isnan(predicted)
    if (foreign := predicted[~known]).size:
        codes = "fuel classes from 1 to 8" if of_fuel else "0 leaf, 1 wood, 2 ground"
        raise SilvapointError(
            f"The field '{field}' holds {foreign[0]:g}, but predictions must be {codes} or -1."
        )
    return predicted


def _check_codes(files: list[Comparison], unmapped: set[float], field: str) -> None:
    """A class that is missing while other codes go unused means that the codes are wrong."""
    leaf, wood = sum(file.counts.sum(axis=(0, 2)) for file in files)[:2]  # type: ignore[index]
    if not (leaf and wood) and (unmapped or not (leaf or wood)):
        values = ", ".join(f"{value:g}" for value in sorted(unmapped)[:8]) or "none"
        raise SilvapointError(
            f"No point of '{field}' has a {'wood' if leaf else 'leaf'} code, and its unused "
            f"values are: {values}. Set 'wood_codes', 'leaf_codes' and 'ground_codes' to match."
        )


def _warn_if_reversed(evaluation: Evaluation) -> None:
    """Data sets disagree on whether 1 is wood, also within one folder."""

    def is_reversed(scores: Scores) -> bool:
        # Among leaf and wood alone, since a well-found ground would lift the MCC above 0.
        (leaf_right, leaf_wrong, *_), (wood_wrong, wood_right, *_) = scores.confusion[:2]
        return leaf_right * wood_right < leaf_wrong * wood_wrong

    names = [name for name, scores in evaluation.files.scores.items() if is_reversed(scores)]
    if names:
        messages.warn(
            f"Wood and leaf seem reversed in the truth of {', '.join(names)}: the labels agree "
            "less than by chance. Set 'wood_codes' and 'leaf_codes' the other way round."
        )


def _names_of(files: list[Path]) -> dict[Path | None, str]:
    """Each file's name in the report, with only as much of its folder as tells it from others."""
    if not files:
        return {None: "points"}
    paths = [file.absolute().parts for file in files]
    depth = next(n for n in count(1) if len({parts[-n:] for parts in paths}) == len(files))
    return {file: "/".join(parts[-depth:]) for file, parts in zip(files, paths, strict=True)}


@tool("Evaluate wood-leaf labels")
def evaluate(
    predicted: Annotated[
        Clouds,
        Parameter("clouds", "Point clouds", "Segmented clouds with a truth: files or folders."),
    ],
    truth_field: Annotated[
        str, Parameter("field", "Truth field", "The field that holds the true labels.")
    ],
    output: Annotated[
        PathLike | None,
        Parameter(
            "output",
            "Report",
            "The HTML report. The figures go beside it, in a .json file of the same name.",
            suffix=".html",
            command_default="evaluation.html",
        ),
    ] = None,
    *,
    wood_codes: WoodCodes = "1",
    leaf_codes: LeafCodes = "0",
    ground_codes: Annotated[
        Codes,
        Parameter("codes", "Ground codes", "Truth values that mean ground, to score that too."),
    ] = "",
    predicted_field: Annotated[
        str,
        Parameter(
            "field",
            "Predicted field",
            "The field with the predictions. For fuel_class, the truth has the same codes.",
            advanced=True,
        ),
    ] = "component",
    groups: Annotated[
        PathLike | None,
        Parameter(
            "file",
            "Groups",
            "A CSV table with a column 'file' and one per grouping, such as site and species. "
            "Without it, files are grouped by folder.",
            advanced=True,
        ),
    ] = None,
    overwrite: Overwrite = False,
    progress: Progress = silent,
) -> Evaluated:
    """Compare predicted labels with a field of true ones. Truth values that are not mapped to a
    class are left out.

    ``predicted`` may also be a ``Cloud``, or a record array with x, y, z and both fields.
    """
    codes = class_codes(leaf_codes, wood_codes, ground_codes)
    as_usual = predicted_field == "component" and codes == [(0,), (1,)]
    if as_usual and plain_name(truth_field).endswith("_fuel_class"):
        predicted_field = "fuel_class"
    of_fuel = plain_name(predicted_field).endswith("fuel_class")
    if of_fuel:
        codes = [(kind.value,) for kind in Fuel if kind > 0]
    if plain_name(truth_field) == plain_name(predicted_field):
        raise SilvapointError(f"'{truth_field}' is the prediction. Give the field with the truth.")

    files = cloud_files(predicted)
    table = None if groups is None else Path(groups)
    grouping = groups_of(files, table)
    outputs = [] if output is None else report_files(Path(output))

    def work(job: jobs.Job) -> Evaluated:
        comparisons, unmapped = [], set()
        for number, (file, name) in enumerate(_names_of(files).items()):
            progress(0.7 * number / max(len(files), 1), name)
            cloud = in_memory(predicted) if file is None else read_cloud(file)
            with errors_prefixed_with(file):
                values, called = (
                    cloud.require(truth_field),
                    _predicted(cloud, predicted_field, of_fuel),
                )
            truth = recode(values, codes)
            unmapped |= unused_codes(values, truth)
            called = recode(called, codes if of_fuel else [[code] for code in range(len(codes))])
            comparisons.append(compare(name, cloud.xyz, truth, called, len(codes)))
        if not of_fuel:
            _check_codes(comparisons, unmapped, truth_field)
        elif unmapped or not any(own.counts.any() for own in comparisons):
            raise SilvapointError(f"The field '{truth_field}' must hold fuel classes from 1 to 8.")

        evaluation = summarise(comparisons, grouping)
        if not of_fuel:
            _warn_if_reversed(evaluation)
        if outputs:
            from silvapoint.evaluation.report import render_report
            from silvapoint.reports.pages import write_page

            progress(0.7, "Drawing the report")
            page = render_report(evaluation, comparisons, f"the field '{truth_field}'")
            write_page(list(map(job.path, paths_of(outputs))), page, asdict(evaluation))
        return Evaluated(**vars(evaluation), written=paths_of(outputs))

    result = jobs.run(outputs, work, files, None if files else in_memory(predicted))
    progress(1, "Done")
    return result
