"""How much of each voxel of a grid a region covers, once it is carried there."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from ..geometry.boxes import blank, box_around, grid_in
from ..geometry.matrices import affine, map_points
from ..geometry.polygons import FULL
from ..geometry.volume import Volume
from ..transforms.base import Transform
from ..transforms.dense import FieldTransform
from ..transforms.linear import LinearTransform
from ..transforms.resampling import resample
from ..transforms.sampling import displacements
from ..transforms.warps import as_one_warp

_CELLS, _CELLS_IN_A_BOX = 32, 16
_CURVED_SHARE = 0.25
_MOST_SAMPLES, _MOST_SAMPLES_ALONG = 1 << 27, 32
_FIELD_STEPS_VOXELS, _FIELD_ERROR_VOXELS, _PROBES = (3, 2), 0.1, 500
# A shift by exactly half a voxel would cover the voxels on both sides of a face alike.
_NUDGE = np.array([0.0011, 0.0013, 0.0017])


@dataclass(frozen=True, eq=False)
class Passage:
    """A transform, as seen from the grid whose points it maps. No inverse is needed, so it may fold."""

    transform: Transform
    grid: Volume
    device: str = "auto"
    cells: int = _CELLS

    @cached_property
    def _nodes(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The voxel coordinates of a coarse lattice along each axis, and the mapped RAS of its nodes as [i, j, k]."""
        along = [np.linspace(-0.5, count - 0.5, min(self.cells, count) + 1) for count in self.grid.size]
        ijk = np.stack(np.meshgrid(*along, indexing="ij"), axis=-1)
        return along, self.transform(map_points(self.grid.ijk_to_ras, ijk))

    @cached_property
    def _steps_mm(self) -> np.ndarray:
        """Where a step along each axis of the grid leads, on average, as columns."""
        mapped = self._nodes[1]
        spans = [(mapped.take(-1, axis) - mapped.take(0, axis)).mean(axis=(0, 1)) for axis in range(3)]
        return np.transpose(spans) / self.grid.size

    @property
    def matrix(self) -> np.ndarray | None:
        return self.transform.matrix if isinstance(self.transform, LinearTransform) else None

    @cached_property
    def _cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest RAS coordinates that each cell of the lattice reaches, as [axis, i, j, k]."""
        low = high = np.moveaxis(self._nodes[1], -1, 0)
        for axis in (1, 2, 3):
            low = np.minimum(np.delete(low, 0, axis), np.delete(low, -1, axis))
            high = np.maximum(np.delete(high, 0, axis), np.delete(high, -1, axis))
        slack = _CURVED_SHARE * (high - low)
        return low - slack, high + slack

    def box_for(self, corners_ras: np.ndarray) -> np.ndarray | None:
        """A box of the grid outside which no point is mapped between the corners."""
        if self.matrix is not None:
            return box_around(map_points(np.linalg.inv(self.matrix), corners_ras), self.grid)
        low, high = self._cells
        first, last = (bound(corners_ras, axis=0)[:, None, None, None] for bound in (np.min, np.max))
        cells = np.argwhere(((low <= last) & (high >= first)).all(axis=0))
        if not cells.size:
            return None
        ends = [along[[used.min(), used.max() + 1]] for along, used in zip(self._nodes[0], cells.T, strict=True)]
        return box_around(map_points(self.grid.ijk_to_ras, list(product(*ends))), self.grid)

    def holds(self, corners_ras: np.ndarray) -> bool:
        """Whether the transform is linear, and all between the corners lands on the grid."""
        if self.matrix is None:
            return False
        ijk = map_points(np.linalg.inv(self.matrix @ self.grid.ijk_to_ras), corners_ras)
        return bool(((ijk > -0.51) & (ijk < self.grid.size - 0.49)).all())

    def cover(self, region: Volume, pixel_mm: float | None = None) -> Volume | None:
        """The shares of ``FULL`` that a region covers in a box of the grid, or of its slices with other pixels."""
        shares = np.zeros(region.size[::-1] + 2, np.uint8)  # With a margin, for the surface to fade out in.
        np.multiply(region.array, np.uint8(FULL if region.array.dtype == bool else 1), out=shares[1:-1, 1:-1, 1:-1])
        source = Volume(shares, region.ijk_to_ras @ affine(shift=_NUDGE - 1))
        box = self._tight_box(source.corners_ras)
        while box is not None:
            cover = self._sampled(source, grid_in(self.grid, box), pixel_mm)
            if self.matrix is not None:
                return cover
            # A deformation may have finer detail than the lattice. Then the region runs into a side of its box.
            reached = np.array([[cover.array.take(end, axis).any() for axis in (2, 1, 0)] for end in (0, -1)])
            wider = (box + reached * [[-1], [1]] * (np.ptp(box, axis=0) // 4 + 2)).clip(0, self.grid.size)
            if np.array_equal(wider, box):
                return cover
            box = wider
        return None

    def _tight_box(self, corners_ras: np.ndarray) -> np.ndarray | None:
        box = self.box_for(corners_ras)
        if box is None or self.matrix is not None:
            return box
        within = replace(self, grid=grid_in(self.grid, box), cells=_CELLS_IN_A_BOX).box_for(corners_ras)
        return box if within is None else (box[0] + within + [[-1], [1]]).clip(0, self.grid.size)

    def _sampled(self, source: Volume, part: Volume, pixel_mm: float | None) -> Volume:
        if pixel_mm is not None:
            sides_mm = part.size[:2] * part.spacing_mm[:2]
            pixel_mm = max(pixel_mm, part.spacing_mm[:2].min() / _MOST_SAMPLES_ALONG)
            pixel_mm = max(pixel_mm, np.sqrt(sides_mm.prod() * part.size[2] / _MOST_SAMPLES))
            part = _divided(part, [*np.ceil(sides_mm / pixel_mm), part.size[2]])
        # Where the new voxels are the larger, each is the mean of several samples.
        shares = part.spacing_mm / self.grid.spacing_mm
        steps = np.linalg.solve(source.ijk_to_ras[:3, :3], self._steps_mm) * shares
        most = np.rint(_MOST_SAMPLES_ALONG * shares).clip(1)
        samples = np.ceil(np.linalg.norm(steps, axis=0) - 0.4).clip(1, most).astype(int)
        while samples.max() > 1 and (samples * part.size).prod() > _MOST_SAMPLES:
            samples[samples.argmax()] -= 1
        fine = _divided(part, part.size * samples)
        values = resample(source, self._quick(fine), fine, interpolation="linear", fill=0, device=self.device).array
        return Volume(_means(values, samples), part.ijk_to_ras)

    def _quick(self, samples: Volume) -> Transform:
        """The transform or, if that is slow to evaluate and smooth enough, a field that follows it over a grid."""
        if self.matrix is not None or as_one_warp(self.transform, "SPLINE", "LINEAR"):
            return self.transform
        ijk = np.random.default_rng(0).uniform(0, samples.size - 1, (_PROBES, 3))
        probes, tolerance_mm = map_points(samples.ijk_to_ras, ijk), _FIELD_ERROR_VOXELS * self.grid.spacing_mm.min()
        for step_voxels in _FIELD_STEPS_VOXELS:
            strides = np.rint(step_voxels * self.grid.spacing_mm.min() / samples.spacing_mm).clip(1)
            if strides.prod() < 4:
                break
            nodes = blank(
                (np.ceil((samples.size - 1) / strides) + 1)[::-1], samples.ijk_to_ras @ affine(np.diag(strides))
            )
            field = FieldTransform(displacements(self.transform, nodes, device=self.device), nodes.ijk_to_ras)
            if np.linalg.norm(field(probes) - self.transform(probes), axis=1).max() <= tolerance_mm:
                return field
        return self.transform


def _divided(grid: Volume, size: list[float] | np.ndarray) -> Volume:
    """The same box with another number of voxels."""
    scale = grid.size / size
    return blank(size[::-1], grid.ijk_to_ras @ affine(np.diag(scale), (scale - 1) / 2))


def _means(values: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Of blocks of ``samples`` voxels along i, j and k."""
    count = int(samples.prod())
    if count == 1:
        return values
    sums: np.ndarray = values
    for axis, step in enumerate(samples[::-1].tolist()):
        parts = [sums[(slice(None),) * axis + (slice(first, None, step),)] for first in range(step)]
        sums = parts[0].astype(np.uint16 if count <= 256 else np.uint32)
        for part in parts[1:]:
            sums += part
    sums += count // 2
    sums //= count
    return sums.astype(np.uint8)
