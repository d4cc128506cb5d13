"""Recognise the ray clouds of RayCloudTools, in which some points are rays that hit nothing."""

from collections import ChainMap
from dataclasses import replace

import numpy as np

from silvapoint.io.cloud import Cloud, plain_name
from silvapoint.messages import note

_LONGEST_NORMAL = 1.1  # unit length, and room for rounding


def has_rays(cloud: Cloud) -> bool:
    """Whether there are fields that lead from each point back to the scanner."""
    names = set(map(plain_name, cloud.stored))
    if {"rayx", "rayy", "rayz"} <= names or {"sx", "sy", "sz", "gps_time"} <= names:
        return True
    # PLY files keep the rays in place of normals.
    return {"time", "nx", "ny", "nz", "alpha"} <= names and any(
        (abs(cloud.require(f"n{axis}")) > _LONGEST_NORMAL).any() for axis in "xyz"
    )


def _alpha(cloud: Cloud, by_raycloudtools: bool) -> np.ndarray | None:
    alpha = cloud.get("alpha")
    if alpha is None and by_raycloudtools:
        return cloud.get("intensity")  # where some of its LAS writers keep it
    return alpha


def has_zero_alpha(cloud: Cloud, by_raycloudtools: bool) -> bool:
    """Whether some points would, in a ray cloud, be rays without a return."""
    alpha = _alpha(cloud, by_raycloudtools)
    return alpha is not None and bool((alpha == 0).any())


def withhold_non_returns(cloud: Cloud, by_raycloudtools: bool) -> Cloud:
    """A ray cloud with the field ``withheld`` set for the rays without a return.

    They keep their rows, and every format carries that mark on.
    """
    note("This is a ray cloud. Rays without a return (alpha 0) are withheld, and not used.")
    missed, earlier = np.asarray(_alpha(cloud, by_raycloudtools)) == 0, cloud.get("withheld")
    withheld = missed if earlier is None else missed | (earlier == 1)
    marks = {"withheld": withheld.astype(np.uint8)}
    return replace(cloud, stored=ChainMap(marks, cloud.stored))  # type: ignore[arg-type]


def with_non_returns_withheld(cloud: Cloud, by_raycloudtools: bool) -> Cloud:
    """``cloud`` after ``withhold_non_returns``, if it is a ray cloud that has any.

    ``by_raycloudtools`` is for files that name it as their writer, which use alpha in this way
    even without the rays.
    """
    if (by_raycloudtools or has_rays(cloud)) and has_zero_alpha(cloud, by_raycloudtools):
        return withhold_non_returns(cloud, by_raycloudtools)
    return cloud
