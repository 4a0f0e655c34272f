"""A scan made ready on a device, once for any number of comparisons."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..compute import Workspace
from ..errors import InputError
from .pyramid import Level, gradient_magnitude, pyramid, shrink
from .resolutions import COARSE_CELLS
from .samples import Samples, SamplingDensity
from .scan import Scan


class PreparedScan:
    """A scan's pyramid, and what is drawn from it when first needed. Level 0 is the finest.

    What it draws lives in the workspace's scope of that moment. To keep a scan beyond a scope in which it was
    compared, give that comparison a ``view`` of it.
    """

    def __init__(
        self, workspace: Workspace, scan: Scan, levels: Sequence[Level], resolutions_mm: Sequence[float]
    ) -> None:
        self.workspace, self.scan, self.levels, self.resolutions_mm = workspace, scan, levels, resolutions_mm
        self._samples: dict[tuple[int, int, float], Samples] = {}
        self._gradients: dict[int, Level] = {}

    def view(self) -> "PreparedScan":
        """The same scan with all that is drawn so far. What the view draws later is not added to this one."""
        view = PreparedScan(self.workspace, self.scan, self.levels, self.resolutions_mm)
        view._samples, view._gradients = dict(self._samples), dict(self._gradients)
        if "density" in vars(self):
            view.density = self.density
        return view

    @cached_property
    def density(self) -> SamplingDensity:
        resolution_mm = max(self.scan.size_mm / COARSE_CELLS, self.resolutions_mm[-1])
        for level in (shrink(self.workspace, self.levels[-1], resolution_mm), *self.levels[::-1]):
            if not (density := SamplingDensity(self.workspace, level)).empty:
                return density
        raise InputError(
            f"The {self.scan.name} volume has no structure: what is not masked, NaN or padding is too thin or constant."
        )

    def samples(self, level: int, count: int, patch_voxels: float = 0.0) -> Samples:
        key = (level, count, patch_voxels * self.resolutions_mm[level])
        if key not in self._samples:
            self._samples[key] = self.density.draw(self.levels[level], *key[1:])
        return self._samples[key]

    def usable_share(self, level: int, count: int) -> float:
        """The share of single samples that miss no voxel."""
        own = self.workspace.download(self.samples(level, count).planes)[3]
        return max(int(np.count_nonzero(own >= 0)), 1) / count

    def channels(self, level: int, with_gradient: bool = False) -> list[Level]:
        """What a measure reads of this scan as the target: the level and, if asked, its gradient magnitude."""
        if not with_gradient:
            return [self.levels[level]]
        if level not in self._gradients:
            self._gradients[level] = gradient_magnitude(self.workspace, self.levels[level])
        return [self.levels[level], self._gradients[level]]


def prepare(workspace: Workspace, scan: Scan, resolutions_mm: Sequence[float], equalised: float = 0.5) -> PreparedScan:
    return PreparedScan(workspace, scan, pyramid(workspace, scan, resolutions_mm, equalised), resolutions_mm)
