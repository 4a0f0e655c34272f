"""How far off a result may be at each point."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..deformation.evidence import Evidence
from ..deformation.grids import smoothed
from ..geometry.matrices import checked_points, map_points
from ..geometry.volume import Volume, checked_volume
from ..transforms.base import Transform
from ..transforms.resampling import resample

WEIGHTS = {
    "voxel": 0.12,
    "featureless": 3.87,
    "mismatch": 0.1,
    "strain": 3.73,
    "gap": 0.73,
    "unfollowed": 1.06,
    "linear_mismatch": 3.58,
    "probed": 2.25,
}
"""Of each sign of error in the bound. ``Testing/benchmarks/calibrate.py`` fits them to the errors of real scans."""
_EVEN_CHANCE = 1.8
"""Half of all errors exceed a bound divided by this."""
_UNSEEN = 0.1
"""Added to a linear result's mismatch, for motion within a voxel, which the probe does not see."""
_SURE_GAP_VOXELS = 3
"""A gap within a voxel is noise, and one of this many is an error of its own size."""
_FLAT = 0.02
"""The curvature of the measure, for a square node spacing, below which the images hardly hold a node."""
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

        coordinates = checked_points(points)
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
        values = self(_voxel_centres((np.ceil((like.size - 1) / steps).astype(int) + 1)[::-1], ijk_to_ras)).astype(
            np.float32
        )
        return resample(Volume(values, ijk_to_ras), like=like, interpolation="linear", fill=values.max(), device=device)

    @property
    def median_mm(self) -> float:
        """Over the tissue."""
        return float(np.median(self.bounds.array[self.tissue]))

    def share_over(self, limit_mm: float) -> float:
        """The share of the tissue whose bound is above a limit."""
        return float(np.mean(self.bounds.array[self.tissue] > limit_mm))

    def chances_over(self, limit_mm: float) -> np.ndarray:
        """For each voxel of the tissue, the chance of an error above a limit, if errors follow Rayleigh's law."""
        return 0.1 ** np.square(limit_mm / self.bounds.array[self.tissue])

    @property
    def worst_ras(self) -> np.ndarray:
        """The middle of the tissue's most doubtful region."""
        region = smoothed(np.where(self.tissue, self.bounds.array, 0))
        kji = np.unravel_index(np.where(self.tissue, region, -1).argmax(), region.shape)
        return map_points(self.bounds.ijk_to_ras, np.array(kji[::-1], np.float64))

    def of_another(self, other: Transform, own: Transform) -> "Uncertainty":
        """For another transform than the one that it was made for: larger by the distance between the two."""
        points = _voxel_centres(self.tissue.shape, self.bounds.ijk_to_ras)
        return self.plus(np.linalg.norm(other(points) - own(points), axis=-1))

    def plus(self, error_mm: ArrayLike) -> "Uncertainty":
        """With a further error, the same everywhere or one for each of its voxels."""
        return replace(self, bounds=replace(self.bounds, array=self.bounds.array + np.asarray(error_mm, np.float32)))


def uncertainty_of(evidence: Evidence, weights: Mapping[str, float] = WEIGHTS) -> Uncertainty:
    bounds = np.sum([weights[name] * sign for name, sign in signs_of_error(evidence).items()], axis=0, dtype=np.float32)
    tissue = evidence.tissue
    return Uncertainty(
        Volume(np.asarray(bounds), evidence.ijk_to_ras), tissue if tissue.any() else np.ones_like(tissue)
    )


def unfollowed_part(evidence: Evidence, uncertainty: Uncertainty) -> Uncertainty:
    """The bound for motion that the model did not follow, without the imprecision of coarse or unlike scans."""
    weight = _EVEN_CHANCE if evidence.deformed else WEIGHTS["probed"]
    bounds = weight * smoothed(evidence.unfollowed_mm) + np.float32(_UNSEEN * evidence.voxel_mm)
    return replace(uncertainty, bounds=replace(uncertainty.bounds, array=bounds))


def _voxel_centres(shape: ArrayLike, ijk_to_ras: np.ndarray) -> np.ndarray:
    return map_points(ijk_to_ras, np.moveaxis(np.indices(np.asarray(shape).tolist())[::-1], 0, -1))


def signs_of_error(evidence: Evidence) -> dict[str, np.ndarray]:
    """Lengths in mm at each node, each of which is large where errors of some kind are."""
    voxel_mm, quality, steps_mm = evidence.voxel_mm, evidence.quality, evidence.grid.step_mm
    if not evidence.deformed:
        return {
            "linear_mismatch": voxel_mm * (evidence.mismatch + _UNSEEN),
            "probed": smoothed(evidence.unfollowed_mm),
        }
    # The curvatures' harmonic mean is low where any direction lacks edges.
    firmness = [smoothed(quality.curvature[axis]) * np.float32(steps_mm.min() ** 2) for axis in range(3)]
    looseness = np.sqrt(sum(_FLAT / (each + _FLAT) for each in firmness) / 3)
    gap_mm = smoothed(evidence.gap_mm)
    return {
        "voxel": np.full(evidence.grid.shape, voxel_mm, np.float32),
        "featureless": voxel_mm * looseness,
        "mismatch": voxel_mm * evidence.mismatch**2,
        "strain": voxel_mm * evidence.strain,
        "gap": gap_mm * np.minimum(gap_mm / voxel_mm, _SURE_GAP_VOXELS),
        "unfollowed": evidence.unfollowed_mm,
    }
