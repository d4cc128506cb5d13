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
_GREEN_METRICS = ("canopy_height_m", "canopy_cover", "leaf_area_index", "observed_share")
RAMP_TOP_QUANTILE = 0.98  # so that a few extreme cells do not take the whole ramp


def name_and_unit(metric: str) -> tuple[str, str]:
    """A metric's name without its unit, and the unit, which may be empty."""
    for suffix, unit in _UNITS.items():
        if metric.endswith(suffix):
            return metric.removesuffix(suffix), unit
    return metric, ""


def title_of(metric: str) -> str:
    name, unit = name_and_unit(metric)
    title = name.replace("_", " ").replace("load", "load of").capitalize()
    return f"{title} ({unit})" if unit else title


def _colours_of(metric: str) -> tuple[str, ...]:
    if metric == "terrain_m":
        return _EARTH
    if metric == "canopy_base_height_m":  # low is dangerous
        return _FIRE[::-1]
    return _GREENS if metric in _GREEN_METRICS else _FIRE


def colour_ramp(metric: str, values: np.ndarray) -> list[tuple[float, str]]:
    """Values and their colours, from the lowest to nearly the highest of a map."""
    known = values[np.isfinite(values)]
    low = float(known.min()) if metric == "terrain_m" and len(known) else 0.0
    higher = known[known > low]
    high = float(np.quantile(higher, RAMP_TOP_QUANTILE)) if len(higher) else low + 1
    colours = _colours_of(metric)
    return list(zip(np.linspace(low, high, len(colours)).tolist(), colours, strict=True))
