"""How far off a result may be at each point."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..deformation.evidence import Evidence
from ..deformation.grids import smoothed
from ..errors import InputError
from ..geometry.matrices import map_points
from ..geometry.volume import Volume, checked_volume
from ..transforms.base import Transform
from ..transforms.resampling import resample

WEIGHTS = {"voxel": 0.4, "unfollowed": 1.0, "search_gap": 0.2, "grid_gap": 1.0}
"""Of each sign of error in the bound. ``Testing/benchmarks/calibrate.py`` fits them to the errors of real scans."""
_GROWTH_OUTSIDE = 0.05
"""Beyond what was compared, the bound grows by this share of the distance."""


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """For any point of the fixed scan, a distance in mm that the true error stays under 9 times in 10."""

    bounds: Volume
    """On a coarse grid over what both scans show."""
    tissue: np.ndarray
    """Which of its voxels lie in tissue."""

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """The bounds at fixed RAS points of shape (3,) or (..., 3)."""
        from scipy.ndimage import map_coordinates

        coordinates = np.asarray(points, np.float64)
        if coordinates.shape[-1:] != (3,):
            raise InputError(f"Points must have the shape (n, 3), not {coordinates.shape}.")
        ijk = map_points(np.linalg.inv(self.bounds.ijk_to_ras), coordinates.reshape(-1, 3))
        inside = np.nan_to_num(ijk).clip(0, self.bounds.size - 1)
        beyond_mm = np.linalg.norm((ijk - inside) * self.bounds.spacing_mm, axis=1)
        values = map_coordinates(self.bounds.array, inside.T[::-1], np.float64, order=1) + _GROWTH_OUTSIDE * beyond_mm
        return values.reshape(coordinates.shape[:-1])

    def on(self, like: Volume, *, device: str = "auto") -> Volume:
        """The bounds on a volume's grid, as float32."""
        # They are smooth, so they are found on a coarse grid around the volume and interpolated from there.
        steps = np.maximum(self.bounds.spacing_mm.min() / checked_volume(like, "reference volume").spacing_mm // 2, 1)
        ijk_to_ras = like.ijk_to_ras @ np.diag([*steps, 1])
        kji = np.indices((np.ceil((like.size - 1) / steps).astype(int) + 1)[::-1])
        values = self(map_points(ijk_to_ras, np.stack(kji[::-1], axis=-1))).astype(np.float32)
        return resample(Volume(values, ijk_to_ras), like=like, interpolation="linear", fill=values.max(), device=device)

    @property
    def median_mm(self) -> float:
        """Over the tissue."""
        return float(np.median(self.bounds.array[self.tissue]))

    def share_over(self, limit_mm: float) -> float:
        """The share of the tissue whose bound is above a limit."""
        return float(np.mean(self.bounds.array[self.tissue] > limit_mm))

    @property
    def worst_ras(self) -> np.ndarray:
        """The middle of the tissue's most doubtful region."""
        region = smoothed(np.where(self.tissue, self.bounds.array, 0))
        kji = np.unravel_index(np.where(self.tissue, region, -1).argmax(), region.shape)
        return map_points(self.bounds.ijk_to_ras, np.array(kji[::-1], np.float64))

    def of_another(self, other: Transform, own: Transform) -> "Uncertainty":
        """For another transform than the one that it was made for: larger by the distance between the two."""
        points = map_points(self.bounds.ijk_to_ras, np.stack(np.indices(self.tissue.shape)[::-1], axis=-1))
        return self.plus(np.linalg.norm(other(points) - own(points), axis=-1))

    def plus(self, error_mm: ArrayLike) -> "Uncertainty":
        """With a further error, the same everywhere or one for each of its voxels."""
        return replace(self, bounds=replace(self.bounds, array=self.bounds.array + np.asarray(error_mm, np.float32)))


def uncertainty_of(evidence: Evidence, weights: Mapping[str, float] = WEIGHTS) -> Uncertainty:
    signs = signs_of_error(evidence)
    bounds = np.sum([weight * signs[name] for name, weight in weights.items()], axis=0, dtype=np.float32)
    tissue = evidence.tissue
    return Uncertainty(Volume(bounds, evidence.ijk_to_ras), tissue if tissue.any() else np.ones_like(tissue))


def signs_of_error(evidence: Evidence) -> dict[str, np.ndarray]:
    """Lengths in mm at each node, each of which is large where errors of some kind are."""
    quality, steps_mm = evidence.quality, evidence.grid.step_mm
    none = np.zeros(evidence.grid.shape, np.float32)
    voxel_mm = float(np.linalg.norm(evidence.voxel_mm))
    explained = smoothed(quality.structure * quality.correlation.clip(0) ** 2)
    mismatch = 1 - explained / np.maximum(smoothed(quality.structure), 1e-3)
    # The three curvatures' harmonic mean is low where any direction lacks edges.
    spread = np.sqrt(sum(1 / (smoothed(quality.curvature[axis]) * steps_mm.min() ** 2 + 0.02) for axis in range(3)))
    slopes = [np.gradient(evidence.shifts_mm, step_mm, axis=3 - axis) for axis, step_mm in enumerate(steps_mm)]
    strain = np.sqrt(np.square(slopes).sum(axis=(0, 1)))
    return {
        "voxel": none + voxel_mm,
        "mismatch": voxel_mm * mismatch**2,
        "featureless": voxel_mm * spread / 10,
        "strain": voxel_mm * smoothed(strain),
        "motion": np.linalg.norm(evidence.shifts_mm, axis=0),
        "mismotion": mismatch * smoothed(np.linalg.norm(evidence.shifts_mm, axis=0)),
        "search_gap": evidence.gaps_mm[0] if len(evidence.gaps_mm) > 1 else none,
        "grid_gap": smoothed(evidence.gaps_mm[-1]) if evidence.gaps_mm else none,
        "grid_gap2": evidence.gaps_mm[-2] if len(evidence.gaps_mm) > 1 else none,
        "unfollowed": evidence.unfollowed_mm,
    }
