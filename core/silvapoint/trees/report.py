"""An inventory as text, and as one self-contained HTML page."""

import numpy as np

from silvapoint.reports.pages import render_page
from silvapoint.reports.tables import TextTable
from silvapoint.trees import pictures
from silvapoint.trees.harvest import errors_of
from silvapoint.trees.inventory import Inventory
from silvapoint.trees.tables import Columns

# Heading, factor and decimals.
_SHOWN = {
    "height_m": ("Height (m)", 1, 1),
    "dbh_m": ("DBH (cm)", 100, 1),
    "crown_base_m": ("Crown base (m)", 1, 1),
    "volume_m3": ("Volume (m³)", 1, 3),
    "volume_sd_m3": ("± (m³)", 1, 3),
    "stem_volume_m3": ("Stem (m³)", 1, 3),
    "volume_over_10cm_m3": ("Over 10 cm (m³)", 1, 3),
    "seen_share": ("Seen (%)", 100, 0),
}
_TOTALS = {
    "stems": "Stems",
    "basal_area_m2": "Basal area (m²)",
    "volume_m3": "Volume (m³)",
    "biomass_kg": "Biomass (kg)",
}


def _cell(value: float, decimals: int) -> str:
    return "-" if np.isnan(value) else f"{value:,.{decimals}f}"


def trees_shown(trees: Columns) -> TextTable:
    rows = [
        [
            f"{tree_id}*" if trees["cut_by_edge"][row] else str(tree_id),
            *(
                _cell(trees[name][row] * times, places)
                for name, (_, times, places) in _SHOWN.items()
            ),
        ]
        for row, tree_id in enumerate(trees["tree_id"])
    ]
    return TextTable("Trees", ["Tree", *(heading for heading, *_ in _SHOWN.values())], rows)


def plot_shown(plot: dict[str, float]) -> TextTable:
    rows = [
        [
            label,
            *(
                _cell(plot.get(key, np.nan), 2 if "_m" in name else 0)
                for key in (name, f"{name}_per_ha")
            ),
        ]
        for name, label in _TOTALS.items()
        if name in plot
    ]
    title = f"Plot of {plot['area_m2']:,.0f} m²" if "area_m2" in plot else "Totals"
    return TextTable(title, ["", "Total", "Per hectare"], rows)


def errors_shown(trees: Columns) -> list[TextTable]:
    rows = [
        [
            name,
            str(errors.trees),
            *(f"{error:.4f}" for error in (errors.mae, errors.rmse, errors.bias)),
            f"{errors.relative_mae:.1%}",
        ]
        for name, errors in errors_of(trees).items()
    ]
    headings = ["Quantity", "Trees", "MAE", "RMSE", "Bias", "MAE over mean"]
    return [TextTable("Against the measured trees", headings, rows)] if rows else []


def render_report(name: str, inventory: Inventory, trees: Columns, plot: dict[str, float]) -> str:
    return render_page(
        "silvapoint.trees",
        name=name,
        tables=[plot_shown(plot), *errors_shown(trees), trees_shown(trees)],
        plan=inventory.outline and pictures.embedded_image(pictures.plan_view(inventory)),
        portraits=[
            (tree, pictures.embedded_image(pictures.portrait(inventory.scan, tree)))
            for tree in inventory.trees
        ],
        seen=pictures.SEEN,
        inferred=pictures.INFERRED,
    )
