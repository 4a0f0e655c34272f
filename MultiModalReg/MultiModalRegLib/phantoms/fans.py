"""Simulated 3D ultrasound views of one random tissue, whose true poses are known exactly."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..geometry.matrices import about, affine, map_points
from ..geometry.rotations import from_vectors
from ..geometry.volume import Volume
from ..transforms.base import Transform
from ..transforms.deformable import DeformableTransform
from ..transforms.linear import IDENTITY, LinearTransform

LAYOUTS = ("chain", "ring", "loop")
DEPTH_MM, HALF_ANGLE_DEGREES = 140.0, 35.0
_FOCUS = np.array([0.0, 0.0, 95.0])
_TISSUE_MM, _STRIDE_MM, _LATTICE_MM = 3.0, 35.0, 10.0


@dataclass(frozen=True, eq=False)
class PhantomViews:
    views: list[Volume]
    truths: list[Transform]
    """From the mosaic's RAS, in which the first view is in place, to each view's."""
    points: np.ndarray
    """For each view, points of the mosaic around its focus. If it is bent, those that the first one sees."""
    shadows: list[np.ndarray]
    """For each view, the voxels that lie in its shadow."""

    def errors_mm(self, transforms: Sequence[Transform]) -> np.ndarray:
        """For each view, the mean distance of its points from where they belong."""
        triples = zip(transforms, self.truths, self.points, strict=True)
        return np.array([np.linalg.norm(found(at) - truth(at), axis=1).mean() for found, truth, at in triples])


def phantom_views(
    count: int = 4,
    layout: str = "chain",
    *,
    seed: int = 0,
    shift_mm: float = 20.0,
    degrees: float = 20.0,
    tracked: bool = True,
    spacing_mm: float = 2.0,
    pressure_mm: float = 0.0,
    breathing_mm: float = 0.0,
) -> PhantomViews:
    """Pyramid scans in a row, around the tissue or on a circle, each with its own speckle, gain and shadow.

    All headers but the first are off by up to ``shift_mm`` and ``degrees`` on each axis. Without ``tracked``, all
    views have the first one's header. In all views but the first, the probe dents the tissue by ``pressure_mm``, and
    a smooth random field with a root mean square of ``breathing_mm`` bends it.
    """
    if layout not in LAYOUTS:
        raise InputError(f"layout must be one of {', '.join(LAYOUTS)}, not {layout!r}.")
    rng = np.random.default_rng(seed)
    poses = np.array([pose @ _random_motion(rng, 3, 10) for pose in _places(count, layout)])
    tissue = _tissue(rng, poses)
    views, truths, points, shadows = [], [], [], []
    for number, pose in enumerate(poses):
        bent = number > 0 and (pressure_mm > 0 or breathing_mm > 0)
        to_rest = _bend(rng, pose, pressure_mm, breathing_mm) if bent else IDENTITY
        voxels, ijk_to_probe, shadow = _scan(rng, tissue, pose, to_rest, spacing_mm)
        header = pose @ _random_motion(rng, shift_mm, degrees) if tracked and number else poses[0]
        views.append(Volume(voxels, header @ ijk_to_probe, modality="US"))
        truths.append(LinearTransform(header @ np.linalg.inv(pose)) @ to_rest.inverse())
        points.append(
            _points(rng, pose, poses[0]) if bent else map_points(pose, _FOCUS + rng.uniform(-35, 35, (50, 3)))
        )
        shadows.append(shadow)
    return PhantomViews(views, truths, np.array(points), shadows)


def _places(count: int, layout: str) -> np.ndarray:
    angles = 2 * np.pi * np.arange(count) / count
    if layout == "ring":
        return about(_FOCUS + np.array([0, 0, 20]), from_vectors(np.outer(angles, [0, 1, 0])))
    if layout == "loop":
        radius_mm = 0.85 * _STRIDE_MM * count / (2 * np.pi)
        return affine(shift=radius_mm * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]))
    return affine(shift=np.outer(np.arange(count), [_STRIDE_MM, 0, 0]))


def _random_motion(rng: np.random.Generator, shift_mm: float, degrees: float) -> np.ndarray:
    turn = from_vectors(np.radians(rng.uniform(-degrees, degrees, (1, 3))))[0]
    return about(_FOCUS, turn, rng.uniform(-shift_mm, shift_mm, 3))


def _in_fan(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    between_sides = np.maximum(abs(x), abs(y)) < z * np.tan(np.radians(HALF_ANGLE_DEGREES))
    return between_sides & (x * x + y * y + z * z < DEPTH_MM**2)


def _points(rng: np.random.Generator, pose: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Around a view's focus. Only where the first view sees the tissue at rest can its bending be known."""
    own = _FOCUS + rng.uniform(-35, 35, (1000, 3))
    shared = _in_fan(*own.T) & _in_fan(*map_points(np.linalg.inv(first) @ pose, own).T)
    return map_points(pose, own[np.argsort(~shared, kind="stable")[:50]])


def _bend(rng: np.random.Generator, pose: np.ndarray, pressure_mm: float, breathing_mm: float) -> DeformableTransform:
    """From where a probe at this pose sees the tissue to where it rests."""
    from scipy.ndimage import gaussian_filter

    lattice_to_probe = affine(_LATTICE_MM * np.eye(3), (-130, -130, -50))
    x, y, z = np.moveaxis(map_points(lattice_to_probe, np.indices((27, 27, 25)).T), -1, 0)
    shifts = gaussian_filter(rng.standard_normal((*x.shape, 3)), (2.2, 2.2, 2.2, 0), mode="wrap")
    shifts *= breathing_mm / np.sqrt(np.square(shifts).sum(axis=-1).mean())
    dent = pressure_mm * np.exp(-z.clip(0) / 70 - (x * x + y * y) / (2 * 45**2))
    return DeformableTransform(np.eye(4), shifts - dent[..., None] * pose[:3, 2], pose @ lattice_to_probe)


def _tissue(rng: np.random.Generator, poses: np.ndarray) -> Volume:
    """Lobes of two echo levels with bright walls between them, and a finer grain."""
    from scipy.ndimage import gaussian_filter

    foci = poses[:, :3, :3] @ _FOCUS + poses[:, :3, 3]
    low, high = foci.min(axis=0) - 105, foci.max(axis=0) + 105
    shape = np.ceil((high - low) / _TISSUE_MM).astype(int)[::-1]
    lobes, grain = (gaussian_filter(rng.standard_normal(shape, np.float32), sigma, mode="wrap") for sigma in (4, 1.3))
    lobes, grain = lobes / lobes.std(), grain / grain.std()
    echo = (70 + 22 * np.tanh(4 * lobes) + 55 * np.exp(-16 * lobes**2)) * np.exp(0.18 * grain)
    return Volume(echo, affine(_TISSUE_MM * np.eye(3), low))


def _scan(
    rng: np.random.Generator, tissue: Volume, pose: np.ndarray, to_rest: Transform, spacing_mm: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The voxels, their map to the probe's frame, and the shadow."""
    from scipy.ndimage import map_coordinates

    half = np.ceil(DEPTH_MM * np.sin(np.radians(HALF_ANGLE_DEGREES)) / spacing_mm)
    across, down = np.arange(-half, half + 1) * spacing_mm, np.arange(10, DEPTH_MM + spacing_mm, spacing_mm)
    z, y, x = np.meshgrid(down, across, across, indexing="ij")
    inside = _in_fan(x, y, z)
    at = np.column_stack([x[inside], y[inside], z[inside]])
    depths = np.linalg.norm(at, axis=1)
    echo = map_coordinates(tissue.array, (np.linalg.inv(tissue.ijk_to_ras) @ to_rest @ pose)(at).T[::-1], order=1)
    signal = echo * rng.rayleigh(0.8, len(at)) ** 0.5 * np.exp(-depths / 300) * rng.uniform(0.8, 1.2)
    slope, start_mm = rng.uniform(-0.35, 0.35, 2), rng.uniform(50, 80)
    blocked = (np.linalg.norm(at[:, :2] / at[:, 2:] - slope, axis=1) < 0.15) & (depths > start_mm)
    dark = blocked & (depths > start_mm + 4)
    signal = np.where(dark, 0.08 * signal, np.where(blocked, 235, signal))
    voxels, shadow = np.zeros(inside.shape, np.uint8), np.zeros(inside.shape, bool)
    voxels[inside], shadow[inside] = signal.clip(1, 255), dark
    return voxels, affine(spacing_mm * np.eye(3), [across[0], across[0], down[0]]), shadow
