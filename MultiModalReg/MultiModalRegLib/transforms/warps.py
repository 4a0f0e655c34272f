"""Points on their way through any transform, on a device."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..compute import Buffer, Workspace, run_on
from ..compute.source import constant, record, rows
from ..geometry.matrices import affine
from ..geometry.volume import Volume
from .base import Transform
from .fields import Field, point_teams
from .linear import LinearTransform

_POINTS_AT_ONCE = 1 << 20
_HOST_POINTS_AT_ONCE = 1 << 15  # VTK keeps the interpreter's lock while it maps, and the panel answers only between.
_WORTH_A_GPU = 1 << 18  # Fewer points are mapped before a field has been uploaded.
_DIFFERENCE_MM = 1e-3


@dataclass(frozen=True, eq=False)
class Warp:
    """A non-linear step as the kernels know it: ``before``, the bending or its inverse, then ``after``."""

    kind: str
    """``SPLINE``, ``LINEAR``, ``CUBIC`` or ``PLATE``."""
    numbers: np.ndarray
    """A field's vectors, or a plate's landmarks, each with its weight."""
    lattice_to_ras: np.ndarray
    repeats_edge: bool = False
    plate_matrix: np.ndarray = field(default_factory=affine)
    before: np.ndarray = field(default_factory=affine)
    after: np.ndarray = field(default_factory=affine)
    backward: bool = False

    def inverse(self) -> "Warp":
        before, after = np.linalg.inv(self.after), np.linalg.inv(self.before)
        return replace(self, before=before, after=after, backward=not self.backward)

    def record(self, workspace: Workspace) -> np.ndarray:
        numbers, kind = workspace.borrow(self.numbers), constant(f"WARP_{self.kind}")
        if self.kind == "PLATE":
            matrix = rows(self.plate_matrix)
            return record("Warp", kind=kind, centres=numbers, centre_count=len(self.numbers), plate_matrix=matrix)
        return record(
            "Warp", kind=kind, field=Field(numbers, self.lattice_to_ras).record, repeats_edge=self.repeats_edge
        )


def as_one_warp(transform: Transform, *kinds: str) -> Warp | None:
    """The transform as one forward warp of these kinds between two matrices, if it is that. Some kernels fuse it."""
    first, legs = _legs(transform)
    if len(legs) != 1 or not isinstance(warp := legs[0][0], Warp) or warp.kind not in kinds or warp.backward:
        return None
    return replace(warp, before=warp.before @ first, after=legs[0][1] @ warp.after)


def _legs(transform: Transform) -> tuple[np.ndarray, list[tuple[Warp | Transform, np.ndarray]]]:
    """The matrix that comes first, and each non-linear step with the matrix that follows it."""
    matrices: list[np.ndarray] = [np.eye(4)]
    bends: list[Warp | Transform] = []
    for step in transform.steps:
        if isinstance(step, LinearTransform):
            matrices[-1] = step.matrix @ matrices[-1]
        else:
            bends.append(step.warp() or step)
            matrices.append(np.eye(4))
    return matrices[0], list(zip(bends, matrices[1:], strict=True))


class Route:
    """A transform with its fields on a device. Steps that the kernels do not know are mapped on the host."""

    def __init__(self, workspace: Workspace, transform: Transform) -> None:
        self._workspace = workspace
        self._first, self._legs = _legs(transform)
        self._records = [bend.record(workspace) if isinstance(bend, Warp) else None for bend, _ in self._legs]
        on_host = any(each is None for each in self._records)
        self.points_at_once = _HOST_POINTS_AT_ONCE if on_host else _POINTS_AT_ONCE

    def slabs(self, grid: Volume) -> Iterator[tuple[slice, np.ndarray]]:
        """Ranges of a grid's slices that are small enough to follow at once, each with its ``ijk_to_ras``."""
        count = max(1, self.points_at_once // int(grid.size[:2].prod()))
        for first in range(0, grid.size[2], count):
            yield slice(first, first + count), grid.ijk_to_ras @ affine(shift=(0, 0, first))

    def follow(self, places: Buffer, ijk_to_ras: np.ndarray | None = None, changes: Buffer | None = None) -> None:
        """Map float64 points where they lie. With ``ijk_to_ras``, they start as the grid of the buffer's shape.

        ``changes`` are multiplied by the change of volume at each point, leaving aside that of the matrices.
        """
        source = places if ijk_to_ras is None else None
        pending = self._first if ijk_to_ras is None else self._first @ ijk_to_ras
        for number, ((bend, then), warp) in enumerate(zip(self._legs, self._records, strict=True)):
            if isinstance(bend, Warp):
                before = np.linalg.inv(bend.lattice_to_ras) @ bend.before @ pending
                after, pending = then @ bend.after @ bend.lattice_to_ras, np.eye(4)
                direction = -1 if bend.backward else 1
                self._carry(source, places, before, after, warp=warp, direction=direction, volume_changes=changes or 0)
                if number == len(self._legs) - 1:
                    return
            else:
                self._carry(source, places, pending, np.eye(4))
                self._on_host(bend, places, changes)
                pending = then
            source = places
        self._carry(source, places, pending, np.eye(4))

    @property
    def linear_change(self) -> float:
        """The change of volume by all the matrices."""
        matrices = [self._first, *(then for _, then in self._legs)]
        matrices += [bend.after @ bend.before for bend, _ in self._legs if isinstance(bend, Warp)]
        return float(np.prod(np.linalg.det(matrices)))

    def _carry(self, source: Buffer | None, to: Buffer, before: np.ndarray, after: np.ndarray, **warp: object) -> None:
        size = (*to.shape[-2::-1], 1, 1)[:3]
        arguments = {"from": source or 0, "to": to, "size": size, "before": rows(before), "after": rows(after)}
        self._workspace.launch("carry", point_teams(size), **arguments, **warp)

    def _on_host(self, step: Transform, places: Buffer, changes: Buffer | None) -> None:
        points = self._workspace.download(places)
        if changes is not None:
            offsets = _DIFFERENCE_MM * np.eye(3)
            slopes = (step(points[..., None, :] + offsets) - step(points[..., None, :] - offsets)) / (
                2 * _DIFFERENCE_MM
            )
            self._workspace.write(changes, (self._workspace.download(changes) * np.linalg.det(slopes)).astype("f4"))
        self._workspace.write(places, np.ascontiguousarray(step(points), np.float64))


def mapped(transform: Transform, points: np.ndarray) -> np.ndarray:
    """Map float64 points of shape (n, 3)."""

    def work(workspace: Workspace, _: object) -> np.ndarray:
        route, result = Route(workspace, transform), np.array(points, order="C")
        for first in range(0, len(result), route.points_at_once):
            with workspace.filling(result[first : first + route.points_at_once]) as places:
                workspace.write(places, result[first : first + route.points_at_once])
                route.follow(places)
        return result

    return run_on("cpu" if len(points) < _WORTH_A_GPU else "auto", work)
