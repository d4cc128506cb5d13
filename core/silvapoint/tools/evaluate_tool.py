"""The ``evaluate`` tool."""

from typing import Annotated

from silvapoint.evaluation.codes import class_codes
from silvapoint.evaluation.results import EvaluationResult
from silvapoint.io.inputs import Clouds, PathLike
from silvapoint.progress import Progress, silent
from silvapoint.tools.declaration import Codes, Parameter, parse_codes, tool
from silvapoint.tools.inputs import LeafCodes, Overwrite, WoodCodes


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
) -> EvaluationResult:
    """Compare predicted labels with a field of true ones. Truth values that are not mapped to a
    class are left out.

    ``predicted`` may also be a ``Cloud``, or a record array with x, y, z and both fields.
    """
    from silvapoint.evaluation.pipeline import EvaluationOptions, evaluate_clouds

    options = EvaluationOptions(
        truth_field=truth_field,
        predicted_field=predicted_field,
        codes=class_codes(
            parse_codes(leaf_codes), parse_codes(wood_codes), parse_codes(ground_codes)
        ),
        groups=groups,
    )
    return evaluate_clouds(predicted, output, options, progress)
