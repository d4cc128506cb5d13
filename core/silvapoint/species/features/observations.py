"""Reduce a sample to what classifiers need, or to the reason why it gets no species."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

from silvapoint.species.data.samples import BANDS, Reading, Sample
from silvapoint.species.features.canopy import canopy_cover, describe_canopy
from silvapoint.species.features.network_inputs import NetworkInput
from silvapoint.species.features.spectra import describe_spectra

LEAST_COVERAGE = 0.25  # of a patch, by each source
LEAST_CANOPY = 0.1  # FAO's definition of forest asks for that much cover
FEWEST_RETURNS = 3
SPARSEST = 0.5  # returns per square metre


class Status(StrEnum):
    OK = "ok"
    EMPTY = "empty"
    NOT_FOREST = "not_forest"
    UNLIKE = "unlike"


@dataclass(frozen=True)
class Observation:
    """``descriptors`` come in blocks: "lidar" and "imagery", and "... around" a small patch."""

    status: Status
    reason: str = ""
    descriptors: dict[str, np.ndarray] = field(default_factory=dict)
    density: float = np.nan  # returns per square metre
    network_input: Callable[[], NetworkInput] | None = None  # on demand, since it is large


def objection_to(sample: Sample, drawn: bool = False) -> tuple[Status, str] | None:
    """A crown that the user has ``drawn`` may be leafless, so canopy round it counts too."""
    if returns := sample.returns:
        if not len(returns.points):
            return Status.EMPTY, "no lidar"
        if len(returns.points) < FEWEST_RETURNS or returns.density < SPARSEST:
            return Status.EMPTY, "lidar too sparse"
        if returns.coverage < LEAST_COVERAGE:
            return Status.EMPTY, "mostly without lidar"
        around = sample.surroundings.returns if drawn and sample.surroundings else None
        if all(canopy_cover(own) < LEAST_CANOPY for own in (returns, around) if own):
            return Status.NOT_FOREST, "little canopy above 2 m"
    if picture := sample.picture:
        seen = picture.seen.sum() / picture.inside.sum()
        if seen < LEAST_COVERAGE:
            return Status.EMPTY, "mostly without imagery" if seen else "no imagery"
    return None


def observe(sample: Sample, reading: Reading, drawn: bool) -> Observation:
    density = sample.returns.density if sample.returns else np.nan
    if objection := objection_to(sample, drawn):
        return Observation(*objection, density=density)
    bands, descriptors = [BANDS.index(band) for band in reading.bands], {}
    for suffix, view in (("", sample), (" around", sample.surroundings)):
        if view and view.returns and sample.returns:
            returns = view.returns if len(view.returns.points) else sample.returns
            descriptors["lidar" + suffix] = describe_canopy(returns)
        if view and view.picture and sample.picture:
            picture = view.picture if view.picture.seen.any() else sample.picture
            descriptors["imagery" + suffix] = describe_spectra(picture, bands)
    return Observation(Status.OK, "", descriptors, density)


def descriptor_table(observations: Sequence[Observation]) -> tuple[np.ndarray, np.ndarray]:
    """The descriptors (N, F) of observations whose status is ok, and each column's block (F,)."""
    first = observations[0].descriptors
    rows = [np.concatenate([own.descriptors[block] for block in first]) for own in observations]
    return np.array(rows), np.repeat(list(first), [len(values) for values in first.values()])
