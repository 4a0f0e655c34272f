"""Dense displacement fields."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry.boxes import blank
from ..geometry.volume import Volume
from ..io.transforms.parts import Displacements, Part, checked_finite
from .inverse import WarpTransform
from .warps import Warp


class FieldTransform(WarpTransform):
    """The map of an RAS point ``x`` to ``x + u(x)``, where ``u`` interpolates one vector for each voxel of a grid.

    ``displacements`` has the shape (nk, nj, ni, 3) in RAS millimetres, and ``grid_to_ras`` places them.
    ``interpolation`` is ``linear`` or ``cubic`` (Catmull-Rom). Beyond the voxels ``u`` is ``zero``, or repeats the
    ``edge``. The defaults are ITK's; Slicer uses the other two.
    """

    part: Displacements

    def __init__(
        self, displacements: ArrayLike, grid_to_ras: ArrayLike, *, interpolation: str = "linear", outside: str = "zero"
    ) -> None:
        if interpolation not in ("linear", "cubic"):
            raise InputError(f"interpolation must be linear or cubic, not {interpolation!r}.")
        if outside not in ("zero", "edge"):
            raise InputError(f"outside must be zero or edge, not {outside!r}.")
        self.part = Displacements(
            np.asarray(displacements), np.asarray(grid_to_ras), interpolation == "cubic", outside == "edge"
        )
        self.displacements = checked_finite(self.part.vectors)
        self.grid_to_ras = self.part.ijk_to_ras

    def __repr__(self) -> str:
        return f"<FieldTransform on {'x'.join(map(str, self.domain.size))} points>"

    @property
    def domain(self) -> Volume:
        return blank(self.displacements.shape[:3], self.grid_to_ras)

    def warp(self) -> Warp:
        kind = "CUBIC" if self.part.cubic else "LINEAR"
        return Warp(kind, self.displacements, self.grid_to_ras, self.part.repeats_edge)

    def parts(self, like: Volume | None = None) -> list[Part]:
        # ITK would interpolate a cubic field's own vectors linearly.
        return super().parts(like) if self.part.cubic else [self.part]
