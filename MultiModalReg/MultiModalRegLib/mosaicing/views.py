"""The views of a mosaic, prepared on a device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from ..compute import Workspace
from ..geometry.volume import Volume, checked_volume
from ..preparation.prepared import PreparedScan
from ..preparation.pyramid import Level, shrink
from ..preparation.resolutions import ladder
from ..preparation.samples import SamplingDensity
from ..preparation.scan import Scan
from ..preparation.ultrasound import Footprint, clear_stack, examine_ultrasound, stacks_of
from .options import MosaicOptions

FINE, MIDDLE, COARSE = range(3)


@dataclass(frozen=True)
class ViewSizes:
    """In voxels or cells across a view."""

    fine: tuple[int, int] = (24, 64)
    """The finest level has voxels twice the scan's, which averages the speckle. Fewer across would show too little,
    and more would add time but no precision."""
    coarse: int = 16
    """Few enough that the search's starts reach the true pose."""
    least_cells: int = 16
    """In all, at the coarsest level. With fewer, nothing can be matched."""


SIZES = ViewSizes()


def examine_view(volume: Volume, name: str, start: np.ndarray, like: Scan | None = None) -> Scan:
    """The view where its ``start``, a matrix from the mosaic's RAS to its own, puts it."""
    ijk_to_mosaic = np.linalg.inv(start) @ checked_volume(volume, name).ijk_to_ras
    return examine_ultrasound(replace(volume, ijk_to_ras=ijk_to_mosaic, modality="US"), name, like)


def on_one_scale(scans: Sequence[Scan]) -> list[Scan]:
    """The scans with one range of intensities, so that equal echoes stay equal."""
    values = np.concatenate([scan.values[:: len(scans)] for scan in scans])
    return [replace(scan, values=values) for scan in scans]


def view_resolutions(scans: Sequence[Scan]) -> tuple[float, ...]:
    """For the three levels."""
    size_mm, spacing_mm = np.median([(scan.size_mm, scan.spacing_mm) for scan in scans], axis=0).tolist()
    finest_mm = max(min(2 * spacing_mm, size_mm / SIZES.fine[0]), size_mm / SIZES.fine[1], spacing_mm)
    return ladder(finest_mm, max(size_mm / SIZES.coarse, finest_mm), 3)


class View(PreparedScan):
    """A prepared scan without speckle, skin and shadows, and its footprint."""

    def __init__(
        self, workspace: Workspace, footprint: Footprint, levels: Sequence[Level], resolutions_mm: Sequence[float]
    ) -> None:
        super().__init__(workspace, footprint.scan, levels, resolutions_mm)
        self.footprint = footprint
        self.density = SamplingDensity(workspace, levels[COARSE])

    @cached_property
    def cells(self) -> np.ndarray:
        """The homogeneous centres (4, n) of the cells in which samples can lie."""
        centres = np.empty((0, 3)) if self.density.empty else self.density.cell_centres
        return np.vstack([centres.T, np.ones(len(centres))]).astype(np.float32)

    @property
    def usable(self) -> bool:
        return self.cells.shape[1] >= SIZES.least_cells


def prepare_views(
    workspace: Workspace, scans: Sequence[Scan], resolutions_mm: Sequence[float], options: MosaicOptions
) -> Iterator[View]:
    fan = None
    for stack in stacks_of(scans):
        finest, footprints = clear_stack(workspace, stack, resolutions_mm[FINE], options.shadows, options.skin, fan)
        levels, fan = coarser_levels(workspace, finest, resolutions_mm), footprints[0].fan
        for number, footprint in enumerate(footprints):
            own = [replace(level, voxels=level.voxels.part(number)) for level in levels]
            yield View(workspace, footprint, own, resolutions_mm)


def coarser_levels(workspace: Workspace, finest: Level, resolutions_mm: Sequence[float]) -> list[Level]:
    """The finest level, and one for each further resolution."""
    return list(accumulate(resolutions_mm[1:], partial(shrink, workspace), initial=finest))
