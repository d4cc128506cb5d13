"""Point colours, which LAS holds in 16 bits and other formats in 8."""

from collections.abc import Iterable, Mapping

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


def depth_factor(channels: Iterable[np.ndarray]) -> int:
    """What brings the values of ``channels``, which are all of a cloud's colours, to 16 bits.

    No format says what depth its colours have, and LAS files often hold 8 bits in their 16.
    So the brightest value decides between fractions of 1, 8 bits and 16 bits.
    """
    factor = _FULL
    for values in channels:
        brightest = np.fmax.reduce(values, initial=0)
        if brightest > 255:
            return 1
        if brightest > 1 or values.dtype.kind != "f":
            factor = _STEP
    return factor


def in_16_bits(values: np.ndarray, factor: int) -> np.ndarray:
    """A channel (N,) as uint16, given its ``depth_factor``. A missing colour is black."""
    values = np.nan_to_num(values)
    if factor == _FULL:
        return np.round(values * _FULL).astype(np.uint16)
    return np.round(values).astype(np.uint16) * factor


def with_16_bit_colours(columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """``columns`` (N,) with any colours as uint16."""
    names = colour_fields(columns).values()
    factor = depth_factor(columns[name] for name in names)
    return {**columns, **{name: in_16_bits(columns[name], factor) for name in names}}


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
