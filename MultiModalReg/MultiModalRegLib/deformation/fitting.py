"""Gauss-Newton steps of one grid."""

from dataclasses import dataclass

import numpy as np

from ..compute import Buffer
from ..compute.source import constant, record, rows, struct
from ..geometry.matrices import affine
from ..measures.measures import LocalCorrelation, MutualInformation
from .grids import Displacement
from .images import Blocks, Images
from .schedules import Schedule

_USUAL_NODES, _FEWEST_NODES = 64, 12
"""Across a scan: where a schedule's weights stand as given, and below which they change no further."""
_STIFFEST_BENDING = 2
"""More bending or detail would hold the steps where they began, so further stiffness goes against strain."""
_SLANT = 0.3
"""Of a slice's thickness, by which a usual edge crosses it within its plane."""
_DAMPING = 0.02
_THICK_COUPLING = 0.7
"""Slices that lie far apart are joined more firmly, by this power of their distance, since each shows less."""


@dataclass(frozen=True)
class Terms:
    """The measure of a deformation: a weighted sum of a local and a global one."""

    local: LocalCorrelation
    local_weight: float
    information: MutualInformation
    information_weight: float

    def values(self, totals: np.ndarray) -> np.ndarray:
        """From the kernels' ``StepTotals``."""
        explained = totals["explained"] / np.maximum(totals["structure"], 1e-9)
        if not self.local_weight:
            return totals["information"]
        return self.local_weight * explained + self.information_weight * totals["information"]


@dataclass(frozen=True, eq=False)
class Quality:
    """How the scans match at each node, indexed [k, j, i]."""

    correlation: np.ndarray
    structure: np.ndarray
    """From 0 where the source is flat or either scan is missing, to 1."""
    brightness: np.ndarray
    """The mean of the source's block, from 0 to 1."""
    curvature: np.ndarray
    """Of the measure, for each square millimetre: the diagonal and then the rest, as six planes."""


class Fit:
    """A displacement being fitted. Its buffers live in the workspace's scope in which it is made."""

    def __init__(
        self,
        images: Images,
        blocks: Blocks,
        field: Displacement,
        terms: Terms,
        schedule: Schedule,
        stiffness: float = 1.0,
        springs: Buffer | None = None,
    ) -> None:
        """``field`` lies on the blocks' grid, and is changed in place."""
        workspace, grid = images.workspace, blocks.grid
        self._workspace, self._blocks = workspace, blocks
        self._shares = workspace.empty((grid.teams, constant("SHARES")), np.float32)

        def planes(count: int) -> int:
            return grid.planes(workspace, count).address

        penalty = _penalty(blocks, schedule, stiffness, images)
        penalty["start"], penalty["springs"] = field.on(workspace, grid).planes, springs or 0
        penalty["stresses"] = planes(constant("STRESS_PLANES"))
        self._arguments: dict[str, object] = {
            "images": _images(images, blocks, terms, schedule),
            "penalty": penalty,
            "momentum": schedule.momentum,
            "fields": [field.planes.address, planes(3)],
            "forces": planes(3),
            "inverses": planes(6),
            "edges": planes(3),
            "steps": [planes(3), planes(3)],
            "velocity": planes(3),
            "shares": self._shares,
        }

    def run(self, steps: int) -> Buffer:
        """Take steps, and return their ``StepTotals``. Only an even number of them ends in the given field."""
        history, rounds = self._workspace.zeros(steps, struct("StepTotals")), steps * constant("PHASES")
        self._workspace.launch("deform", self._blocks.grid.teams, rounds, history=history, **self._arguments)
        return history

    def quality(self) -> Quality:
        """At the present displacement."""
        planes = self._blocks.grid.planes(self._workspace, 9)
        self._measure(planes)
        values = self._workspace.download(planes)
        return Quality(values[0], values[1], values[2], values[3:])

    def rising_share(self) -> float:
        """Of the windows that match well, the share in which the intensities rise together."""
        self._measure(None)
        _, _, sure, rising = self._workspace.download(self._shares).sum(axis=0)
        return float(rising / sure) if sure > 0 else 0.5

    def _measure(self, quality: Buffer | None) -> None:
        """The phases of a step that come before any node moves."""
        outputs = {"history": self._workspace.zeros(1, struct("StepTotals")), "quality": quality or 0}
        self._workspace.launch("deform", self._blocks.grid.teams, constant("FIRST_SWEEP"), **outputs, **self._arguments)


def _images(images: Images, blocks: Blocks, terms: Terms, schedule: Schedule) -> np.ndarray:
    workspace, grid = images.workspace, blocks.grid
    targets = images.target.channels(blocks.resolution_mm, terms.local.gradient_magnitude)
    # A window of a single slice is a fine one, but a thick slice's neighbours still help to tell its contrast.
    block_voxels = grid.step_mm.clip(blocks.spacing_mm, 1.5 * blocks.spacing_mm) / blocks.voxel_mm.min()
    window = np.clip((schedule.window_voxels / block_voxels - 1) / 2, 0.005, 1)
    return record(
        "Images",
        blocks=blocks.filled(images.source),
        targets=np.stack([targets[0].record, targets[-1].record]),
        to_target=rows(images.target.to_voxels(targets[0]) @ affine(shift=grid.origin_mm)),
        local=terms.local.settings,
        local_weight=terms.local_weight,
        misfit=schedule.misfit,
        window=window,
        parzen=terms.information.settings,
        parzen_weight=terms.information_weight,
        tallies=min(-(-grid.teams // 4), constant("MOST_TALLIES")) if terms.information_weight else 0,
        seen=grid.planes(workspace, len(targets) * blocks.members, np.int16),
        products=grid.planes(workspace, (len(targets) + 2) * (len(targets) + 3) // 2),
        counts=workspace.empty((constant("MOST_TALLIES"), constant("MAX_CELLS")), np.int32),
        slopes=workspace.zeros(constant("MAX_CELLS"), np.float32),
    )


def _voxel_sides_mm(images: Images) -> np.ndarray:
    """Along the grid's axes. Thick slices blur edges within their plane too, wherever those are slanted."""
    sides_mm = np.maximum(images.voxel_mm, images.resolution_mm)
    return np.maximum(sides_mm, _SLANT * sides_mm.max())


def _penalty(blocks: Blocks, schedule: Schedule, stiffness: float, images: Images) -> np.ndarray:
    steps_mm = blocks.grid.step_mm
    step_mm = blocks.spacing_mm
    scale = (max(images.size_mm / step_mm, _FEWEST_NODES) / _USUAL_NODES) ** schedule.stiffening
    bending = scale * min(stiffness, _STIFFEST_BENDING) * schedule.bending * step_mm**2
    strain = stiffness * schedule.strain + max(stiffness - _STIFFEST_BENDING, 0) * schedule.bending
    # The relaxation joins only neighbours, so what reaches farther is bounded by the viscosity.
    bounded = 3.2 * bending * np.sum(steps_mm**-2.0) + schedule.compression
    return record(
        "Penalty",
        strain=scale * strain,
        detail=scale * min(stiffness, _STIFFEST_BENDING) * schedule.detail,
        bending=bending,
        sliding=schedule.sliding,
        barrier=schedule.barrier,
        compression=schedule.compression,
        offsets=schedule.edge_offset * _voxel_sides_mm(images),
        viscosity=schedule.viscosity + bounded,
        damping=_DAMPING / step_mm**2,
        coupling=np.maximum(steps_mm / step_mm, 1) ** _THICK_COUPLING,
    )
