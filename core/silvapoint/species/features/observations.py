"""Reduce a sample to what classifiers need, or to the reason why it gets no species."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from silvapoint.species.data.samples import BANDS, PatchSample, ReadSettings
from silvapoint.species.features.canopy import canopy_cover, describe_canopy
from silvapoint.species.features.network_inputs import NetworkInput
from silvapoint.species.features.spectra import describe_spectra

MIN_COVERAGE = 0.25  # of a patch, by each source
MIN_CANOPY_COVER = 0.1  # FAO's definition of forest asks for that much cover
MIN_RETURNS = 3
MIN_DENSITY = 0.5  # returns per square metre


class PatchStatus(StrEnum):
    OK = "ok"
    EMPTY = "empty"
    NOT_FOREST = "not_forest"
    UNLIKE = "unlike"


@dataclass(frozen=True)
class PatchObservation:
    """``descriptors`` come in blocks: "lidar" and "imagery", and "... around" a small patch."""

    status: PatchStatus
    reason: str = ""
    descriptors: dict[str, np.ndarray] = field(default_factory=dict)
    density: float = np.nan  # returns per square metre
    network_input: Callable[[], NetworkInput] | None = None  # on demand, since it is large


def rejection_of(sample: PatchSample, user_drawn: bool = False) -> tuple[PatchStatus, str] | None:
    """The status and reason of a patch that can get no species, or else None.

    A ``user_drawn`` crown may be leafless, so the canopy around it counts too.
    """
    if returns := sample.returns:
        if not len(returns.points):
            return PatchStatus.EMPTY, "no lidar"
        if len(returns.points) < MIN_RETURNS or returns.density < MIN_DENSITY:
            return PatchStatus.EMPTY, "lidar too sparse"
        if returns.coverage < MIN_COVERAGE:
            return PatchStatus.EMPTY, "mostly without lidar"
        around = sample.surroundings.returns if user_drawn and sample.surroundings else None
        if all(canopy_cover(view) < MIN_CANOPY_COVER for view in (returns, around) if view):
            return PatchStatus.NOT_FOREST, "little canopy above 2 m"
    if image := sample.image:
        valid = image.valid.sum() / image.inside.sum()
        if valid < MIN_COVERAGE:
            return PatchStatus.EMPTY, "mostly without imagery" if valid else "no imagery"
    return None


def observe(sample: PatchSample, read_settings: ReadSettings, user_drawn: bool) -> PatchObservation:
    density = sample.returns.density if sample.returns else np.nan
    if rejection := rejection_of(sample, user_drawn):
        return PatchObservation(*rejection, density=density)
    bands, descriptors = [BANDS.index(band) for band in read_settings.bands], {}
    for suffix, view in (("", sample), (" around", sample.surroundings)):
        if view and view.returns and sample.returns:
            returns = view.returns if len(view.returns.points) else sample.returns
            descriptors["lidar" + suffix] = describe_canopy(returns)
        if view and view.image and sample.image:
            image = view.image if view.image.valid.any() else sample.image
            descriptors["imagery" + suffix] = describe_spectra(image, bands)
    return PatchObservation(PatchStatus.OK, "", descriptors, density)


def descriptor_table(observations: Sequence[PatchObservation]) -> tuple[np.ndarray, np.ndarray]:
    """The descriptors (N, F) of observations whose status is ok, and each column's block (F,)."""
    first = observations[0].descriptors
    rows = [
        np.concatenate([observation.descriptors[block] for block in first])
        for observation in observations
    ]
    return np.array(rows), np.repeat(list(first), [len(values) for values in first.values()])
