"""Recognise the headings that people give to a table's columns, and the units in them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from silvapoint.io.names import name_key
from silvapoint.io.units import METRES_PER


def _units(spellings: Mapping[str, float]) -> dict[str, float]:
    return {unit: factor for units, factor in spellings.items() for unit in units.split()}


_MOST_WORDS = 6  # in the name of a column, without its unit
_FOOT = METRES_PER["ft"]
# Metres, cubic metres and kilograms per unit. Units are spelled without spaces or punctuation.
LENGTH = _units(
    {
        "m metre metres meter meters": 1.0,
        "dm": 0.1,
        "cm centimetres centimeters": 0.01,
        "mm millimetres millimeters": 0.001,
        "in inch inches": _FOOT / 12,
        "ft foot feet": _FOOT,
        "usft ftus usfeet ussurveyfoot ussurveyfeet": METRES_PER["us-ft"],
    }
)
VOLUME = _units(
    {
        "m3 cum cubicmetres cubicmeters": 1.0,
        "dm3 l litre litres liter liters": 1e-3,
        "cm3": 1e-6,
        "ft3 cuft cubicfeet": _FOOT**3,
    }
)
# "mg" is the megagram, since no tree is weighed in milligrams. "Tons" are of several sizes.
MASS = _units({"kg kilograms": 1.0, "g": 1e-3, "t mg tonne tonnes": 1e3, "lb lbs": 0.45359237})


def _words(heading: str) -> list[str]:
    """Runs of letters, and numbers. The 7.5 of "over 7.5 cm" and of "over_7_5cm" is one word."""
    words = re.findall(r"\d+(?:[._,]\d+)?|[^\W\d_]+", name_key(heading))
    return [re.sub("[_,]", ".", word) for word in words]


@dataclass(frozen=True)
class Column:
    """A column that a reader wants.

    Attributes
    ----------
    name
        Its heading in the manual.
    spellings
        The headings that mean it, without a unit, separated by commas.
    units
        The factor to metres, cubic metres or kilograms of each unit that it may have.
    needs_unit
        Whether its values mean nothing without one.
    hints
        Words, separated by spaces, which suggest that another heading was meant to be this one.
    """

    name: str
    spellings: str
    units: Mapping[str, float] = field(default_factory=dict)
    needs_unit: bool = False
    hints: str = ""

    def unit_in(self, heading: str) -> str | None:
        """The unit that ``heading`` states, "" for none, or None if it is not this column's.

        Whatever follows the name in brackets is returned, even if it is no known unit.
        """
        spellings = {"".join(_words(spelling)) for spelling in self.spellings.split(",")}
        words = _words(heading)
        for split in range(min(len(words), _MOST_WORDS), 0, -1):
            if "".join(words[:split]) in spellings:
                rest = words[split:]
                unit = "".join(rest[1:] if rest[1:] and rest[0] == "in" else rest)  # "DBH in cm"
                in_brackets = words[:split] == _words(re.split(r"[(\[]", heading)[0])
                if not unit or unit in self.units or (self.units and in_brackets):
                    return unit
        return None

    def objection_to(self, unit: str) -> str | None:
        """Why values in ``unit``, as ``unit_in`` returns it, cannot be used."""
        if unit in self.units or not (unit or self.needs_unit):
            return None
        shortest = {factor: name for name, factor in reversed(list(self.units.items()))}
        fault = "an unknown unit" if unit else "no unit"
        return (
            f"has {fault}. End its heading with one of ({'), ('.join(reversed(shortest.values()))})"
        )

    def resembles(self, heading: str) -> bool:
        return not set(self.hints.split()).isdisjoint(_words(heading))


def _axis(name: str, spellings: str, hints: str) -> Column:
    forms = ("{0}", "{0} coord", "{0} coordinate", "coord {0}", "point {0}", "pos {0}", "{0} pos")
    spellings = ", ".join([spellings, *(form.format(name) for form in forms)])
    return Column(name, spellings, LENGTH, hints=f"{name} {hints}")


X = _axis(
    "x",
    "easting, east, utm e, utm x, utm easting, rechtswert, ostwert",
    "e east easting ost este lon long lng longitude",
)
Y = _axis(
    "y",
    "northing, north, utm n, utm y, utm northing, hochwert, nordwert",
    "north northing nord norte lat latitude",
)
Z = _axis("z", "elevation, elev, altitude, alt", "elevation altitude height")


def coordinates_in_metres(
    coordinates: np.ndarray, stated: np.ndarray, cloud_scale: np.ndarray
) -> np.ndarray:
    """A table's ``coordinates`` (N, K) in metres.

    ``stated`` (K,) is the metres per unit in each heading, or NaN if it has none and so shares the
    cloud's unit, which is ``cloud_scale`` (K,) metres.
    """
    # People write "ft" for the US survey foot too. The two differ by a metre and more in state
    # plane coordinates, so the cloud decides.
    clouds_foot = (stated == _FOOT) & np.isclose(cloud_scale, _FOOT, rtol=1e-5, atol=0)
    return coordinates * np.where(np.isnan(stated) | clouds_foot, cloud_scale, stated)
