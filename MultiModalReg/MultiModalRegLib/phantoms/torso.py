"""An analytic torso in several contrasts, and misaligned pairs of it whose answer is exact.

The torso is centred on the RAS origin. It has no symmetry, so only one pose fits, and its mirror image fits worse.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from ..geometry.matrices import about, affine, map_points
from ..geometry.volume import Volume
from ..transforms.base import Transform
from ..transforms.linear import LinearTransform

FIELD_MM = (380.0, 285.0, 400.0)
"""The box that the default grids fill."""
DEFAULT_SIZE = (112, 84, 100)


class _Contrast(NamedTuple):
    modality: str
    dtype: type
    air: float
    noise: float
    blur_mm: float
    coarseness: float
    """The spacing of a moving volume's default grid over that of the fixed one."""


_CONTRASTS = {
    "ct": _Contrast("CT", np.int16, air=-1000, noise=12, blur_mm=0, coarseness=1.1),
    "pet": _Contrast("PT", np.float32, air=0, noise=0.12, blur_mm=3, coarseness=1.6),
    "mr": _Contrast("MR", np.int16, air=0, noise=14, blur_mm=0, coarseness=1.2),
}
CONTRASTS = tuple(_CONTRASTS)

# CT in Hounsfield units, PET as standardised uptake, MR as in a T1-weighted scan.
_TISSUES = {
    "fat": (-100, 0.45, 900),
    "muscle": (45, 0.9, 380),
    "lung": (-780, 0.3, 40),
    "heart": (160, 4.5, 300),
    "blood": (220, 1.7, 120),
    "liver": (95, 2.6, 560),
    "spleen": (120, 2.0, 330),
    "kidney": (190, 3.6, 440),
    "gas": (-950, 0.1, 10),
    "bowel": (15, 1.6, 240),
    "urine": (5, 7.0, 150),
    "bone": (750, 1.3, 90),
    "marrow": (260, 1.6, 700),
    "tumour": (60, 8.0, 260),
}


class _Organ(NamedTuple):
    tissue: str
    centre_mm: tuple[float, float, float]
    radii_mm: tuple[float, float, float]
    lean_degrees: float = 0
    """The turn about the front-to-back axis."""


# Later organs cover earlier ones.
_ORGANS = (
    _Organ("fat", (0, 0, 55), (158, 108, 132)),
    _Organ("fat", (4, 6, -65), (142, 100, 122)),
    _Organ("muscle", (0, -3, 55), (146, 97, 122)),
    _Organ("muscle", (3, -2, -62), (124, 83, 112)),
    _Organ("lung", (66, -4, 98), (48, 60, 58), -14),
    _Organ("lung", (-70, -10, 94), (40, 54, 60), 16),
    _Organ("heart", (-22, 30, 72), (44, 36, 32), -30),
    _Organ("blood", (-20, 30, 73), (27, 21, 17), -30),
    _Organ("liver", (52, 8, 14), (72, 60, 42), 18),
    _Organ("spleen", (-92, -28, 14), (22, 32, 36), 20),
    _Organ("bowel", (-46, 36, 8), (36, 26, 24), 30),
    _Organ("gas", (-48, 44, 12), (22, 13, 13), 30),
    _Organ("kidney", (60, -36, -58), (20, 22, 38), -14),
    _Organ("kidney", (-58, -38, -40), (20, 22, 38), 16),
    _Organ("bowel", (-24, 38, -70), (52, 20, 17), -22),
    _Organ("gas", (52, 36, -72), (12, 14, 22), 10),
    _Organ("blood", (-14, -24, 0), (10, 10, 135)),
    _Organ("urine", (2, 24, -132), (30, 26, 21)),
    _Organ("bone", (62, -14, -116), (11, 38, 30), 35),
    _Organ("bone", (-56, -14, -118), (11, 38, 30), -35),
    *(
        _Organ(tissue, (5 * np.sin(z / 70), -58 + z * z / 900, z), (radius * (1 - z / 900), radius, radius * 0.7))
        for z in range(-140, 150, 28)
        for tissue, radius in (("bone", 17), ("marrow", 10))
    ),
    _Organ("bone", (0, 78, 80), (13, 6, 42)),
    _Organ("tumour", (72, 10, 108), (13, 12, 14)),
    _Organ("tumour", (-88, 22, -62), (11, 14, 12)),
)


@dataclass(frozen=True, eq=False)
class PhantomPair:
    fixed: Volume
    moving: Volume
    truth: LinearTransform
    """Maps fixed RAS to moving RAS."""
    points: np.ndarray
    """Points in tissue, in fixed RAS."""

    def error_mm(self, transform: Transform) -> float:
        """The mean distance between where ``transform`` and the truth take ``points``."""
        return float(np.linalg.norm(transform(self.points) - self.truth(self.points), axis=1).mean())


def centred_grid(size: ArrayLike, spacing_mm: ArrayLike | None = None) -> np.ndarray:
    """The ``ijk_to_ras`` of an upright grid around the torso. Without a spacing, the grid fills ``FIELD_MM``."""
    counts = np.broadcast_to(size, 3)
    spacing = np.divide(FIELD_MM, counts) if spacing_mm is None else np.broadcast_to(spacing_mm, 3)
    return affine(np.diag(spacing), -spacing * (counts - 1) / 2)


def phantom(
    contrast: str = "ct",
    size: int | Sequence[int] = DEFAULT_SIZE,
    ijk_to_ras: ArrayLike | None = None,
    *,
    seed: int = 0,
    noise: float = 1.0,
) -> Volume:
    """The torso as ``"ct"``, ``"pet"`` or ``"mr"`` on any grid of ``size`` (i, j, k), ``noise`` times as noisy."""
    from scipy.ndimage import gaussian_filter

    look = _contrast(contrast)
    matrix = centred_grid(size) if ijk_to_ras is None else np.asarray(ijk_to_ras, dtype=np.float64)
    grid = Volume(np.full(np.broadcast_to(size, 3)[::-1], look.air, np.float32), matrix)
    voxels = grid.array
    for organ in _ORGANS:
        _paint(voxels, grid, organ, _TISSUES[organ.tissue][CONTRASTS.index(contrast)])
    if look.blur_mm:
        voxels = gaussian_filter(voxels, look.blur_mm / grid.spacing_mm[::-1])

    random = np.random.default_rng([seed, CONTRASTS.index(contrast)])
    for plane in voxels:
        real, imaginary = noise * look.noise * random.standard_normal((2, *plane.shape), dtype=np.float32)
        if contrast == "pet":  # Counting noise grows with the activity.
            plane[:] = np.maximum(plane + real * np.sqrt(plane + 0.01), 0)
        else:
            plane[:] = np.rint(np.hypot(plane + real, imaginary) if contrast == "mr" else plane + real)
    return Volume(voxels.astype(look.dtype, copy=False), matrix, modality=look.modality)


def phantom_pair(
    fixed: str = "ct",
    moving: str = "pet",
    *,
    seed: int = 0,
    size: int | Sequence[int] = DEFAULT_SIZE,
    spacing_mm: ArrayLike | None = None,
    moving_size: int | Sequence[int] | None = None,
    moving_spacing_mm: ArrayLike | None = None,
    shift_mm: float = 80.0,
    degrees: float = 50.0,
    noise: float = 1.0,
    scale: float = 1.0,
) -> PhantomPair:
    """Two contrasts of the torso, each on its own grid, with the moving header displaced.

    The displacement turns by exactly ``degrees`` about the torso's centre and shifts by exactly ``shift_mm``; the seed
    picks the axis, the direction and the noise. Without a spacing a grid covers the whole torso. ``scale`` multiplies
    every length afterwards: 0.08 makes a mouse.
    """
    from scipy.spatial.transform import Rotation

    random = np.random.default_rng(seed)
    axis, direction = (vector / np.linalg.norm(vector) for vector in random.standard_normal((2, 3)))
    motion = about((0, 0, 0), Rotation.from_rotvec(np.radians(degrees) * axis).as_matrix(), shift_mm * direction)
    if moving_size is None:
        moving_size = [max(round(count / _contrast(moving).coarseness), 2) for count in np.broadcast_to(size, 3)]
    # Grids whose voxel centres coincide at the answer would hide interpolation artefacts.
    moving_grid = centred_grid(moving_size, moving_spacing_mm) @ affine(shift=random.uniform(-0.5, 0.5, 3))
    zoom = affine(scale * np.eye(3))

    def placed(volume: Volume, matrix: np.ndarray) -> Volume:
        return Volume(volume.array, matrix @ volume.ijk_to_ras, modality=volume.modality)

    return PhantomPair(
        fixed=placed(phantom(fixed, size, centred_grid(size, spacing_mm), seed=2 * seed, noise=noise), zoom),
        moving=placed(phantom(moving, moving_size, moving_grid, seed=2 * seed + 1, noise=noise), zoom @ motion),
        truth=LinearTransform(zoom @ motion @ np.linalg.inv(zoom)),
        points=scale * np.unique([organ.centre_mm for organ in _ORGANS], axis=0),
    )


def pet_ct_pair(seed: int = 0, size: int | Sequence[int] = DEFAULT_SIZE, **settings: Any) -> PhantomPair:
    """A fixed CT and a coarser, misaligned PET. ``settings`` are those of ``phantom_pair``."""
    return phantom_pair("ct", "pet", seed=seed, size=size, **settings)


def mr_ct_pair(seed: int = 0, size: int | Sequence[int] = DEFAULT_SIZE, **settings: Any) -> PhantomPair:
    """A fixed CT and a misaligned MR. ``settings`` are those of ``phantom_pair``."""
    return phantom_pair("ct", "mr", seed=seed, size=size, **settings)


def _contrast(name: str) -> _Contrast:
    if name not in _CONTRASTS:
        raise InputError(f"The contrast must be one of {', '.join(CONTRASTS)}, not {name!r}.")
    return _CONTRASTS[name]


def _paint(voxels: np.ndarray, grid: Volume, organ: _Organ, value: float) -> None:
    """Blend in one ellipsoid, with edges as wide as a voxel so that its surface lies between voxel centres."""
    cosine, sine = np.cos(np.radians(organ.lean_degrees)), np.sin(np.radians(organ.lean_degrees))
    lean = np.array([[cosine, 0, sine], [0, 1, 0], [-sine, 0, cosine]])
    ball_to_ijk = np.linalg.inv(grid.ijk_to_ras) @ affine(lean * organ.radii_mm, organ.centre_mm)
    centre, reach = map_points(ball_to_ijk, (0, 0, 0)), np.linalg.norm(ball_to_ijk[:3, :3], axis=1) + 1
    low = np.clip(np.floor(centre - reach), 0, grid.size).astype(int)
    high = np.clip(np.ceil(centre + reach) + 1, 0, grid.size).astype(int)
    to_ball = np.linalg.inv(ball_to_ijk[:3, :3])
    form = (to_ball.T @ to_ball).astype(np.float32)
    step = max(1, 2**16 // max(1, int(np.prod((high - low)[:2]))))  # Slabs that stay in the processor's cache.
    i, j, heights = ((np.arange(low[n], high[n]) - centre[n]).astype(np.float32) for n in range(3))
    j = j[:, None]
    for start in range(0, len(heights), step):
        k = heights[start : start + step, None, None]
        di, dj, dk = (row[0] * i + row[1] * j + row[2] * k for row in form)
        radius = np.sqrt(np.maximum(i * di + j * dj + k * dk, 1e-12))
        outside_voxels = (radius - 1) * radius / np.sqrt(di * di + dj * dj + dk * dk + 1e-20)
        box = voxels[low[2] + start : low[2] + start + len(k), low[1] : high[1], low[0] : high[0]]
        box += np.clip(0.5 - outside_voxels, 0, 1) * (value - box)
