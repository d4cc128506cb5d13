"""The figures of the PureForest paper (Gaydon and Roche 2025), to compare ours with."""

import pandas as pd

from silvapoint.reports.tables import TextTable, percent
from silvapoint.species.accuracy import SpeciesAccuracy

TEST_PATCHES = 52_935
# The classes in order, with the IoU of the lidar baseline where the paper's text gives it.
CLASSES = {
    "Deciduous oak": 0.734,
    "Evergreen oak": None,
    "Beech": 0.888,
    "Chestnut": None,
    "Black locust": None,
    "Maritime pine": None,
    "Scotch pine": None,
    "Black pine": 0.462,
    "Aleppo pine": 0.393,
    "Fir": 0.0,
    "Spruce": 0.858,
    "Larch": None,
    "Douglas": 0.365,
}
# Its Table III: overall accuracy, mIoU and weighted F1.
BASELINES = {
    "lidar": (0.803, 0.551, 0.810),
    "lidar + colour": (0.791, 0.536, 0.796),
    "lidar + elevation": (0.836, 0.572, 0.844),
    "imagery": (0.731, 0.500, 0.746),
}


def compare_scores(method: str, accuracy: SpeciesAccuracy) -> pd.DataFrame:
    """A row for each of the paper's baselines, and one for our ``method``."""
    overall = accuracy.overall
    rows = {f"Paper, {name}": figures for name, figures in BASELINES.items()}
    rows[f"Ours, {method}"] = (overall.overall_accuracy, overall.miou, overall.weighted_f1)
    columns = ["overall_accuracy", "miou", "weighted_f1"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns)


def comparison_tables(method: str, accuracy: SpeciesAccuracy) -> list[TextTable]:
    scores = compare_scores(method, accuracy)
    iou = {name: species.iou for name, species in accuracy.classes.items()}
    return [
        TextTable(
            "PureForest (%)",
            ["Method", "OA", "mIoU", "Weighted F1"],
            [[name, *percent(figures)] for name, *figures in scores.itertuples()],
        ),
        TextTable(
            "IoU per class (%)",
            ["Class", "Paper, lidar", "Ours"],
            [[name, *percent([CLASSES.get(name), iou.get(name)])] for name in CLASSES | iou],
        ),
    ]


def comparison_notes(accuracy: SpeciesAccuracy) -> list[str]:
    """A note if the test patches are not the paper's."""
    patches = accuracy.overall.patches
    if patches == TEST_PATCHES:
        return []
    return [
        f"This test split has {patches:,} patches and PureForest's has {TEST_PATCHES:,}, "
        "so the figures cannot be compared with the paper's."
    ]
