"""Point colours, which LAS holds in 16 bits and other formats in 8."""

from collections.abc import Mapping

import numpy as np

from silvapoint.io.cloud import find_name
from silvapoint.messages import note

CHANNELS = ("red", "green", "blue")
_FULL = 65_535
_STEP = 256  # the LAS specification's factor from 8 bits to 16


def colour_fields(columns: Mapping[str, np.ndarray]) -> dict[str, str]:
    """The name that each of ``CHANNELS`` has in ``columns``; empty if they hold no colours."""
    names = {}
    for channel in CHANNELS:
        name = find_name(columns, channel) or find_name(columns, channel[0])
        if name is None or columns[name].dtype.kind not in "iuf":
            return {}
        if ((columns[name] < 0) | (columns[name] > _FULL)).any():
            return {}
        names[channel] = name
    return names


def with_16_bit_colours(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """``columns`` (N,) with any colours as uint16. A missing colour is black.

    No format says what depth its colours have, and LAS files often hold 8 bits in their 16.
    So the brightest value decides between fractions of 1, 8 bits and 16 bits.
    """
    colours = {name: np.nan_to_num(columns[name]) for name in colour_fields(columns).values()}
    brightest = max((values.max(initial=0) for values in colours.values()), default=0)
    for name, values in colours.items():
        if brightest <= 1 and values.dtype.kind == "f":
            colours[name] = np.round(values * _FULL).astype(np.uint16)
        elif brightest <= 255:
            colours[name] = np.round(values).astype(np.uint16) * _STEP
        else:
            colours[name] = np.round(values).astype(np.uint16)
    return {**columns, **colours}


def with_8_bit_colours(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """``columns`` (N,) with any colours as uint8."""
    names = colour_fields(columns).values()
    if all(columns[name].dtype == np.uint8 for name in names):
        return dict(columns)
    converted = with_16_bit_colours(columns)
    for name in names:
        high, low = np.divmod(converted[name], _STEP)
        # Programs widen 8 bits by a factor of 256 or 257, and neither adds anything to lose.
        if ((low != 0) & (low != high)).any():
            note("Colours are written with 8 bits. LAS, CSV and NPY keep more.")
        converted[name] = high.astype(np.uint8)
    return converted
