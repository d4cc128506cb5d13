"""Recognise the ray clouds of RayCloudTools, in which some points are rays that hit nothing."""

from collections import ChainMap
from dataclasses import replace

import numpy as np

from silvapoint.io.cloud import Cloud, plain_name
from silvapoint.messages import note

_LONGEST_NORMAL = 1.1  # unit length, and room for rounding


def _has_rays(cloud: Cloud) -> bool:
    """Whether there are fields that lead from each point back to the scanner."""
    names = set(map(plain_name, cloud.stored))
    if {"rayx", "rayy", "rayz"} <= names or {"sx", "sy", "sz", "gps_time"} <= names:
        return True
    # PLY files keep the rays in place of normals.
    return {"time", "nx", "ny", "nz", "alpha"} <= names and any(
        (abs(cloud.require(f"n{axis}")) > _LONGEST_NORMAL).any() for axis in "xyz"
    )


def with_non_returns_withheld(cloud: Cloud, by_raycloudtools: bool = False) -> Cloud:
    """``cloud`` with the field ``withheld`` set for the rays without a return, if it has any.

    They keep their rows, and every format carries that mark on. ``by_raycloudtools`` is for
    files that name it as their writer, which use alpha in this way even without the rays.
    """
    if not (by_raycloudtools or _has_rays(cloud)):
        return cloud
    alpha = cloud.get("alpha")
    if alpha is None and by_raycloudtools:
        alpha = cloud.get("intensity")  # where some of its LAS writers keep it
    if alpha is None or alpha.all():
        return cloud
    note("This is a ray cloud. Rays without a return (alpha 0) are withheld, and not used.")
    earlier = cloud.get("withheld")
    withheld = (alpha == 0) if earlier is None else (alpha == 0) | (earlier == 1)
    marks = {"withheld": withheld.astype(np.uint8)}
    return replace(cloud, stored=ChainMap(marks, cloud.stored))  # type: ignore[arg-type]
