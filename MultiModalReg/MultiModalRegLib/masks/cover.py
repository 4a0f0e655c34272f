"""How much of each voxel of a grid a region covers, once it is carried there."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ..geometry.boxes import box_around, empty_grid, grid_in
from ..geometry.matrices import affine, map_points
from ..geometry.polygons import FULL
from ..geometry.volume import Volume
from ..transforms.base import Transform
from ..transforms.resampling import resample

_CELLS = 32
_CURVED_SHARE = 0.25
_MOST_SAMPLES = 1 << 27
# A shift by exactly half a voxel would cover the voxels on both sides of a face alike.
_NUDGE = np.array([0.0011, 0.0013, 0.0017])


@dataclass(frozen=True, eq=False)
class Passage:
    """A transform, as seen from the grid whose points it maps. No inverse is needed, so it may fold."""

    transform: Transform
    grid: Volume
    device: str = "auto"

    @cached_property
    def _nodes(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The voxel coordinates of a coarse lattice along each axis, and the mapped RAS of its nodes as [i, j, k]."""
        along = [np.linspace(-0.5, count - 0.5, min(_CELLS, count) + 1) for count in self.grid.size]
        ijk = np.stack(np.meshgrid(*along, indexing="ij"), axis=-1)
        return along, self.transform(map_points(self.grid.ijk_to_ras, ijk))

    @cached_property
    def _fit(self) -> tuple[np.ndarray, float]:
        """The matrix from the grid's voxels that is closest to the transform, and its largest error in millimetres."""
        along, mapped = self._nodes
        ijk = np.stack(np.meshgrid(*along, [1.0], indexing="ij"), axis=-1).reshape(-1, 4)
        rows = np.linalg.solve(ijk.T @ ijk, ijk.T @ mapped.reshape(-1, 3))
        return np.vstack([rows.T, (0, 0, 0, 1)]), float(np.abs(ijk @ rows - mapped.reshape(-1, 3)).max())

    @cached_property
    def matrix(self) -> np.ndarray | None:
        """That of the transform, if it is linear over the grid."""
        fit, error_mm = self._fit
        return fit @ np.linalg.inv(self.grid.ijk_to_ras) if error_mm < 1e-6 else None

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
        if (box := self.box_for(source.corners_ras)) is None:
            return None
        part = grid_in(self.grid, box)
        if pixel_mm is not None:
            part = _divided(part, [*np.ceil(part.size[:2] * part.spacing_mm[:2] / pixel_mm), part.size[2]])

        # Where the new voxels are the larger, each is the mean of several samples.
        to_source = np.linalg.solve(source.ijk_to_ras, self._fit[0]) @ np.linalg.solve(
            self.grid.ijk_to_ras, part.ijk_to_ras
        )
        samples = np.ceil(np.linalg.norm(to_source[:3, :3], axis=0) - 0.4).clip(1, 16).astype(int)
        while samples.max() > 1 and (samples * part.size).prod() > _MOST_SAMPLES:
            samples[samples.argmax()] -= 1
        fine = _divided(part, part.size * samples)
        values = resample(source, self.transform, fine, interpolation="linear", fill=0, device=self.device).array
        return Volume(_means(values, samples), part.ijk_to_ras)


def _divided(grid: Volume, size: list[float] | np.ndarray) -> Volume:
    """The same box with another number of voxels."""
    scale = grid.size / size
    return empty_grid(size, grid.ijk_to_ras @ affine(np.diag(scale), (scale - 1) / 2))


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
