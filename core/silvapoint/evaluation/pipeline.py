"""Score the predicted labels in clouds against their truth field, and write the report."""

from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from silvapoint import jobs, messages
from silvapoint.errors import SilvapointError
from silvapoint.evaluation.codes import recode, unused_codes
from silvapoint.evaluation.comparison import Comparison, Evaluation, compare, summarise
from silvapoint.evaluation.groups import groups_of
from silvapoint.evaluation.metrics import Scores
from silvapoint.evaluation.results import EvaluationResult
from silvapoint.io import Cloud, read_cloud
from silvapoint.io.cloud import plain_name
from silvapoint.io.files import errors_prefixed_with
from silvapoint.io.inputs import Clouds, PathLike, cloud_files, in_memory
from silvapoint.labels import Component, Fuel
from silvapoint.progress import Progress, portion
from silvapoint.reports.files import paths_of, report_files

_DEFAULT_CODES = [(Component.LEAF,), (Component.WOOD,)]


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    truth_field: str
    predicted_field: str
    codes: list[tuple[float, ...]]  # the truth values of each class
    groups: PathLike | None  # a table of each file's groups

    @property
    def of_fuel(self) -> bool:
        """Whether fuel classes are scored, rather than wood and leaf."""
        return plain_name(self.predicted_field).endswith("fuel_class")


def _resolved(options: EvaluationOptions) -> EvaluationOptions:
    """``options``, set to the fuel classes if the name of either field calls for those."""
    truth_name = plain_name(options.truth_field)
    has_defaults = options.predicted_field == "component" and options.codes == _DEFAULT_CODES
    if has_defaults and truth_name.endswith("_fuel_class"):
        options = replace(options, predicted_field="fuel_class")
    if options.of_fuel:
        options = replace(options, codes=[(kind.value,) for kind in Fuel if kind > 0])
    if truth_name == plain_name(options.predicted_field):
        raise SilvapointError(
            f"'{options.truth_field}' is the prediction. Give the field with the truth."
        )
    return options


def _predicted_values(cloud: Cloud, field: str, of_fuel: bool) -> np.ndarray:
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
    leaf, wood = np.sum([file.counts for file in files], axis=(0, 1, 3))[:2]
    lacks_one, lacks_both = not (leaf and wood), not (leaf or wood)
    if lacks_both or (lacks_one and unmapped):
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


def _compare_clouds(
    clouds: Clouds, files: list[Path], options: EvaluationOptions, progress: Progress
) -> list[Comparison]:
    """One comparison for each of ``files`` or, if there are none, for the points in ``clouds``."""
    codes, field = options.codes, options.truth_field
    predicted_codes = codes if options.of_fuel else [(index,) for index in range(len(codes))]
    comparisons, unmapped = [], set()
    for number, (file, name) in enumerate(_names_of(files).items()):
        progress(number / max(len(files), 1), name)
        cloud = in_memory(clouds) if file is None else read_cloud(file)
        with errors_prefixed_with(file):
            true_values = cloud.require(field)
            predicted_values = _predicted_values(cloud, options.predicted_field, options.of_fuel)
        truth, predicted = recode(true_values, codes), recode(predicted_values, predicted_codes)
        unmapped |= unused_codes(true_values, truth)
        comparisons.append(compare(name, cloud.xyz, truth, predicted, len(codes)))
    if not options.of_fuel:
        _check_codes(comparisons, unmapped, field)
    elif unmapped or not any(comparison.counts.any() for comparison in comparisons):
        raise SilvapointError(f"The field '{field}' must hold fuel classes from 1 to 8.")
    return comparisons


def evaluate_clouds(
    clouds: Clouds, output: PathLike | None, options: EvaluationOptions, progress: Progress
) -> EvaluationResult:
    options = _resolved(options)
    files = cloud_files(clouds)
    groups = groups_of(files, None if options.groups is None else Path(options.groups))
    outputs = [] if output is None else report_files(Path(output))

    def work(job: jobs.Job) -> EvaluationResult:
        comparisons = _compare_clouds(clouds, files, options, portion(progress, 0, 0.7))
        evaluation = summarise(comparisons, groups)
        if not options.of_fuel:
            _warn_if_reversed(evaluation)
        if outputs:
            # Matplotlib is slow to import, and only the report needs it.
            from silvapoint.evaluation.report import render_report
            from silvapoint.reports.pages import write_page

            progress(0.7, "Drawing the report")
            page = render_report(evaluation, comparisons, f"the field '{options.truth_field}'")
            write_page([job.path(path) for path in paths_of(outputs)], page, asdict(evaluation))
        return EvaluationResult(**vars(evaluation), written=paths_of(outputs))

    result = jobs.run(outputs, work, files, key=None if files else in_memory(clouds))
    progress(1, "Done")
    return result
