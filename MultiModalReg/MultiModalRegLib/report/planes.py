"""Planes through RAS space, and what a volume shows on them."""

from dataclasses import dataclass

import numpy as np

from ..geometry.background import measured, padding_value, probe_indices
from ..geometry.matrices import affine, map_points
from ..geometry.volume import Volume

# As Slicer shows them: the axes that run right-to-left and bottom-to-top, and the letters at the left and top edges.
_VIEWS = {"Axial": (0, 1, "RA"), "Coronal": (0, 2, "RS"), "Sagittal": (1, 2, "AS")}
PIXELS = 320


@dataclass(frozen=True, eq=False)
class Plane:
    name: str
    edges: str
    """The anatomical directions at the left and the top edge."""
    pixel_to_ras: np.ndarray
    """From (column, row, 0)."""
    pixels: int

    @property
    def points_ras(self) -> np.ndarray:
        """Of shape (rows, columns, 3)."""
        return map_points(self.pixel_to_ras, np.indices((1, self.pixels, self.pixels))[::-1, 0].transpose(1, 2, 0))


def three_planes(
    low_ras: np.ndarray, high_ras: np.ndarray, through_ras: np.ndarray, pixels: int = PIXELS
) -> list[Plane]:
    """Square axial, coronal and sagittal planes that meet in a point and each show the whole box."""
    planes = []
    for name, (across, up, edges) in _VIEWS.items():
        shown, normal = [across, up], 3 - across - up
        step_mm = (high_ras - low_ras)[shown].max() / pixels
        corner = np.array(through_ras, dtype=np.float64)
        corner[shown] = (low_ras + high_ras)[shown] / 2 + step_mm * (pixels - 1) / 2
        planes.append(Plane(name, edges, affine(-step_mm * np.eye(3)[:, [*shown, normal]], corner), pixels))
    return planes


class Shader:
    """A volume's brightness at any points: from 0 to 1 over its robust range, and 0 where nothing was measured."""

    def __init__(self, volume: Volume) -> None:
        self._voxels = volume.array.astype(np.float32) if volume.array.dtype == np.float16 else volume.array
        self._ras_to_ijk = np.linalg.inv(volume.ijk_to_ras)
        self._padding = padding_value(volume)
        values = self._voxels[tuple(probe_indices(self._voxels.shape))]
        values = values[measured(values, self._padding)].astype(np.float64)
        values = values if values.size else np.zeros(1)
        # Half the scale follows the value and half its rank in the subject. So soft tissue shows beside bone, and a
        # hot spot or metal darkens nothing.
        subject = values[values >= min(values.mean(), values.max())]
        self._knots = np.unique([np.percentile(values, 1), *np.percentile(subject, np.linspace(3, 98, 12))])
        by_value = (self._knots - self._knots[0]) / (np.ptp(self._knots) or 1)
        self._shades = (by_value + np.linspace(0, 1, len(self._knots))) / 2

    def __call__(self, points_ras: np.ndarray) -> np.ndarray:
        from scipy.ndimage import map_coordinates

        kji = np.moveaxis(map_points(self._ras_to_ijk, points_ras)[..., ::-1], -1, 0)
        values = map_coordinates(self._voxels, kji, np.float32, order=1, cval=np.nan)
        return np.where(measured(values, self._padding), np.interp(values, self._knots, self._shades), 0)
