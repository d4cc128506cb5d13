"""Share out the memory that a run may use. The sizes are peaks measured on real plots."""

from dataclasses import dataclass, replace

from silvapoint.errors import SilvapointError
from silvapoint.io.memory import GIB, require_memory
from silvapoint.woodleaf.tiles import most_voxels

USUAL_GIB = 3.0
PROGRAM_BYTES = 0.4 * GIB  # Python, the libraries and the compiled kernels
BYTES_PER_TILE_VOXEL = 800  # while the network runs
BYTES_PER_POINT = 150  # while a scan is labelled in memory
BYTES_PER_LABELLED_POINT = 80  # afterwards


@dataclass(frozen=True)
class MemoryBudget:
    """``limit_gib`` is the user's limit, or None. ``held`` bytes are in use for the whole run.

    Without a limit the work is planned for ``USUAL_GIB``, and a step that cannot be divided may
    take what the machine has free.
    """

    limit_gib: float | None
    held: float = 0

    @property
    def planned_gib(self) -> float:
        return self.limit_gib or USUAL_GIB

    @property
    def spare(self) -> float:
        """Bytes that the next step should keep within."""
        return self.planned_gib * GIB - PROGRAM_BYTES - self.held

    @property
    def tile_voxels(self) -> int:
        return most_voxels(self.planned_gib)

    def points_in_memory(self) -> float:
        """The size of the largest scan that is labelled without the disk."""
        return (self.spare - self.tile_voxels * BYTES_PER_TILE_VOXEL) / BYTES_PER_POINT

    def holding(self, size: float) -> MemoryBudget:
        return replace(self, held=self.held + size)

    def require(self, size: float, advice: str) -> None:
        """Raise unless a step of ``size`` bytes may run."""
        if self.limit_gib is not None and size > self.spare:
            needed = (PROGRAM_BYTES + self.held + size) / GIB
            raise SilvapointError(
                f"This needs about {needed + 0.05:.1f} GiB, and 'memory' is {self.limit_gib:g}. "
                f"Raise 'memory' or leave it out. {advice}"
            )
        require_memory(size, advice)
