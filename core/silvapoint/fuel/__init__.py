"""Wildfire fuels: classes, loads, and grids for fire models."""

from typing import TYPE_CHECKING

from silvapoint import lazy

if TYPE_CHECKING:
    from silvapoint.fuel.conversions import Conversions
    from silvapoint.fuel.measuring import measure
    from silvapoint.fuel.options import FuelOptions
else:
    __getattr__, __dir__ = lazy.exports(
        __name__,
        {
            "conversions": ["Conversions"],
            "measuring": ["measure"],
            "options": ["FuelOptions"],
        },
    )

__all__ = ["Conversions", "FuelOptions", "measure"]
