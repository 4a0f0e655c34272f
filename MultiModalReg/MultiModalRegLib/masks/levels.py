"""From the share that a structure covers of each voxel back to a sharp edge.

Cutting at one half would shrink what is thin or curved, and would round a structure's length to whole slices. So the
cut is made at the level that keeps its volume.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..geometry.boxes import box_of
from ..geometry.contours import Contours
from ..geometry.polygons import FULL
from ..geometry.volume import Volume
from .tracing import enclosed_voxels, traced

_HALF = (FULL + 1) / 2
_CLOSE_ENOUGH = 0.002
_TRACINGS = 12


@dataclass(frozen=True, eq=False)
class Edge:
    cover: Volume
    volume_mm3: float | None = None
    """What the structure should keep, if that is known better than from the shares."""

    @cached_property
    def partial(self) -> np.ndarray:
        """The flat indices of the voxels that are neither empty nor full."""
        return np.flatnonzero(self.cover.array - np.uint8(1) < FULL - 1)

    def voxels(self) -> np.ndarray:
        inside = self.cover.array == FULL
        inside.ravel()[self.partial] = self._ranks > self._level(max(round(self._first_count), 1))
        return inside

    def contours(self) -> Contours | None:
        """An outline does not enclose exactly as much as the pixels within it, so it may take several tries."""
        count = self._first_count
        best: tuple[float, Contours | None] = np.inf, None
        too_few, too_many = self._full - 0.5, self._full + len(self.partial) + 0.5
        for _ in range(_TRACINGS):
            contours = traced(self.cover.array, self._bias, self._level(count), self.cover.ijk_to_ras)
            missing = self._wanted - enclosed_voxels(contours)
            if abs(missing) < best[0]:
                best = abs(missing), contours
            too_few, too_many = (count, too_many) if missing > 0 else (too_few, count)
            if abs(missing) <= 2 * _CLOSE_ENOUGH * self._wanted or too_many - too_few < 0.1:
                break
            count = count + missing if too_few < count + missing < too_many else (too_few + too_many) / 2
        return best[1]

    @cached_property
    def _bias(self) -> np.ndarray:
        """Under one, and highest in the middle of a slice. Of voxels covered alike, the inner ones go first."""
        x, y = np.arange(self.cover.size[0]), np.arange(self.cover.size[1])[:, None]
        distances = np.hypot(y - 0.503 * y.max(), x - 0.501 * x.max())
        return 0.99 * (1 - distances / (distances.max() + 1))

    @cached_property
    def _ranks(self) -> np.ndarray:
        slices, pixels = np.divmod(self.partial, self._bias.size)
        return self.cover.array.ravel()[self.partial] + self._bias.ravel()[pixels] + 1e-9 * slices

    @cached_property
    def _full(self) -> int:
        return int(np.count_nonzero(self.cover.array)) - len(self.partial)

    @cached_property
    def _wanted(self) -> float:
        if self.volume_mm3 is not None:
            return float(self.volume_mm3 / abs(np.linalg.det(self.cover.ijk_to_ras)))
        return self._full + float(self.cover.array.ravel()[self.partial].sum()) / FULL

    @cached_property
    def _count_at_half(self) -> int:
        return self._full + int(np.count_nonzero(self._ranks > _HALF))

    @property
    def _first_count(self) -> float:
        """How many voxels to keep: as near to those above one half as the volume allows."""
        slack = np.floor(_CLOSE_ENOUGH * self._wanted)
        return float(np.clip(self._count_at_half, self._wanted - slack, self._wanted + slack))

    def _level(self, count: float) -> float:
        """The level above which there are so many voxels. It falls steadily with the count."""
        if count == self._count_at_half:
            return _HALF
        return float(np.interp(count - self._full + 0.5, np.arange(len(self._descending)), self._descending))

    @cached_property
    def _descending(self) -> np.ndarray:
        return np.concatenate([[FULL], np.sort(self._ranks)[::-1], [1]])


@dataclass(frozen=True, eq=False)
class Rim:
    """A structure's voxels in a box of a grid, and those among them that it covers in part."""

    inside: np.ndarray
    own_indices: np.ndarray
    grid_indices: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, edge: Edge, grid: Volume) -> "Rim":
        box = box_of(edge.cover, grid)
        assert box is not None
        kji = np.add(np.unravel_index(edge.partial, edge.cover.array.shape), box[0, ::-1, None])
        shares = edge.cover.array.ravel()[edge.partial]
        return cls(edge.voxels(), edge.partial, np.ravel_multi_index(tuple(kji), grid.array.shape), shares)


def share_out(rims: Sequence[Rim]) -> None:
    """Let structures that did not overlap meet without a seam: a voxel that several cover goes to one of them."""
    places = np.concatenate([rim.grid_indices for rim in rims])
    shares = np.concatenate([rim.shares for rim in rims]).astype(int)
    claims = np.concatenate([rim.inside.ravel()[rim.own_indices] for rim in rims])
    if not places.size:
        return
    order = np.argsort(places << 9 | (~claims).astype(int) << 8 | FULL - shares)
    firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
    covered = np.add.reduceat(shares[order], firsts) > FULL // 2
    contested = np.diff(firsts, append=len(order)) > 1
    kept = np.zeros(len(order), bool)
    kept[order[firsts]] = claims[order[firsts]] | (contested & covered)
    for rim, own in zip(rims, np.split(kept, np.cumsum([len(rim.shares) for rim in rims])[:-1]), strict=True):
        rim.inside.ravel()[rim.own_indices] = own
