"""The names, units and colours of the fuel metrics."""

import numpy as np

_UNITS = {
    "_m3_ha": "m³/ha",
    "_kg_m3": "kg/m³",
    "_kg_m2": "kg/m²",
    "_m2_m3": "m²/m³",
    "_m2": "m²",
    "_m": "m",
}
_GREENS = ("#ffffcc", "#a1d99b", "#41ab5d", "#006d2c", "#00301a")
_FIRE = ("#ffffb2", "#fecc5c", "#fd8d3c", "#e31a1c", "#67000d")
_EARTH = ("#2c7bb6", "#abd9e9", "#ffffbf", "#d8a05c", "#7f4a1c")


def name_and_unit(metric: str) -> tuple[str, str]:
    """A metric's name without its unit, and the unit."""
    suffix = next((own for own in _UNITS if metric.endswith(own)), "")
    return metric.removesuffix(suffix), _UNITS.get(suffix, "")


def title_of(metric: str) -> str:
    name, unit = name_and_unit(metric)
    return name.replace("_", " ").replace("load", "load of").capitalize() + f" ({unit})" * bool(
        unit
    )


def colour_ramp(metric: str, values: np.ndarray) -> list[tuple[float, str]]:
    """Values and their colours, from the lowest to nearly the highest of a map."""
    known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    low = float(known.min()) if metric == "terrain_m" else 0.0
    high = float(np.quantile(known[known > low], 0.98)) if (known > low).any() else low + 1
    greens = ("canopy_height_m", "canopy_cover", "leaf_area_index", "observed_share")
    colours = _EARTH if metric == "terrain_m" else _GREENS if metric in greens else _FIRE
    colours = colours[::-1] if metric == "canopy_base_height_m" else colours  # low is dangerous
    return list(zip(np.linspace(low, high, len(colours)).tolist(), colours, strict=True))
