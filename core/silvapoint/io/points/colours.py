"""Point colours, which LAS holds in 16 bits and other formats in 8."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from silvapoint.io.cloud import find_name
from silvapoint.io.points.chunks import Chunks, Columns
from silvapoint.messages import note

CHANNELS = ("red", "green", "blue")
_FULL = 65_535
_STEP = 256  # the LAS specification's factor from 8 bits to 16


def _is_channel(chunks: Chunks) -> bool:
    if chunks.dtype in (np.uint8, np.uint16):
        return True
    if chunks.dtype.kind not in "iuf":
        return False
    return not any(((values < 0) | (values > _FULL)).any() for values in chunks)


def colour_fields(columns: Columns) -> dict[str, str]:
    """The name that each of ``CHANNELS`` has in ``columns``; empty if they hold no colours."""
    names = {}
    for channel in CHANNELS:
        name = find_name(columns, channel) or find_name(columns, channel[0])
        if name is None or not _is_channel(columns[name]):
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


def with_16_bit_colours(columns: Columns) -> dict[str, Chunks]:
    """``columns`` with any colours as uint16."""
    names = colour_fields(columns).values()
    factor = depth_factor(values for name in names for values in columns[name])
    widen = partial(in_16_bits, factor=factor)
    return {**columns, **{name: columns[name].map(widen, np.uint16) for name in names}}


def _in_8_bits(values: np.ndarray) -> np.ndarray:
    high, low = np.divmod(values, _STEP)
    # Programs widen 8 bits by a factor of 256 or 257, and neither adds anything to lose.
    if ((low != 0) & (low != high)).any():
        note("Colours are written with 8 bits. LAS, CSV and NPY keep more.")
    return high


def with_8_bit_colours(columns: Columns) -> dict[str, Chunks]:
    """``columns`` with any colours as uint8."""
    names = colour_fields(columns).values()
    if all(columns[name].dtype == np.uint8 for name in names):
        return dict(columns)
    wide = with_16_bit_colours(columns)
    return wide | {name: wide[name].map(_in_8_bits, np.uint8) for name in names}
