"""Deformable transforms in ITK's files: a cubic B-spline displacement, followed by a matrix."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry.matrices import affine, checked_matrix
from .files import LPS_SIGNS, FilePath, as_path, checked_suffix, reading
from .transform_files import itk_affine, matrix_of, read_itk_transform, write_itk_transform

SUFFIXES = (".h5", ".hdf5", ".tfm", ".txt")
"""ITK's ``.mat`` files cannot hold a composite."""

_RIM_NODES = 3
_REMEDY = "Give a rigid or affine transform, or one cubic B-spline followed by a matrix."


@dataclass(frozen=True, eq=False)
class Spline:
    """The map of a fixed RAS point ``x`` to ``matrix @ (x + u(x))``.

    Between the second and the last but one node of each axis, ``u`` is what
    ``scipy.ndimage.map_coordinates(order=3, prefilter=False)`` makes of the coefficients. Beyond them ITK takes it to
    be zero, while Slicer lets it fade over three cells. The two agree everywhere after ``with_zero_rim``.
    """

    matrix: np.ndarray
    coefficients: np.ndarray
    """RAS millimetres as float32, of shape (nk, nj, ni, 3)."""
    ijk_to_ras: np.ndarray
    """Places the nodes. Its axes are orthogonal."""

    def __post_init__(self) -> None:
        coefficients = np.asarray(self.coefficients, np.float32)
        if coefficients.shape[3:] != (3,) or min(coefficients.shape[:3]) < 4:
            raise InputError(f"A B-spline needs 4 or more nodes on each of 3 axes, not the shape {coefficients.shape}.")
        if not np.isfinite(coefficients).all():
            raise InputError("The B-spline holds NaN or infinite coefficients.")
        grid = checked_matrix(self.ijk_to_ras, "The B-spline's grid")
        axes = grid[:3, :3] / np.linalg.norm(grid[:3, :3], axis=0)
        if not np.allclose(axes.T @ axes, np.eye(3), atol=1e-4):
            raise InputError(f"The B-spline's grid is sheared, or an affine transform comes before it. {_REMEDY}")
        object.__setattr__(self, "matrix", checked_matrix(self.matrix, "The transform's matrix"))
        object.__setattr__(self, "coefficients", coefficients)
        object.__setattr__(self, "ijk_to_ras", grid)

    def with_zero_rim(self) -> "Spline":
        """The spline with as many more zero nodes as make its three outer layers zero.

        ITK, Slicer and scipy's ``mode="grid-constant"`` then give the same displacement at every point.
        """
        # Along whole rows, since numpy is slow to reduce the three components.
        marked = (self.coefficients != 0).reshape(*self.coefficients.shape[:2], -1)
        plane = marked.any(axis=0)
        if not plane.any():
            return self
        layers = map(
            np.asarray, (marked.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0).reshape(-1, 3).any(axis=1))
        )
        widths = np.maximum(_RIM_NODES - np.array([(used.argmax(), used[::-1].argmax()) for used in layers]), 0)
        grid = self.ijk_to_ras @ affine(shift=-widths[::-1, 0])
        return Spline(self.matrix, np.pad(self.coefficients, [*widths, (0, 0)]), grid)


def check_spline_name(path: FilePath) -> str:
    """The suffix of ``path``, if a file of that kind can hold a deformable transform."""
    return checked_suffix(as_path(path), SUFFIXES, "a deformable transform's file")


def write_spline(spline: Spline, path: FilePath) -> None:
    """Write ITK's composite of an affine and a B-spline transform. An existing file is replaced atomically."""
    import SimpleITK as sitk

    check_spline_name(path)
    ijk_to_lps = np.diag(LPS_SIGNS) @ spline.ijk_to_ras[:3]
    spacing_mm = np.linalg.norm(ijk_to_lps[:, :3], axis=0)
    images = []
    for axis, sign in enumerate(LPS_SIGNS):
        image = sitk.GetImageFromArray(spline.coefficients[..., axis].astype(np.float64) * sign)
        image.SetSpacing(spacing_mm.tolist())
        image.SetDirection((ijk_to_lps[:, :3] / spacing_mm).ravel().tolist())
        image.SetOrigin(ijk_to_lps[:, 3].tolist())
        images.append(image)
    # ITK applies the last transform of a composite first.
    write_itk_transform(sitk.CompositeTransform([itk_affine(spline.matrix), sitk.BSplineTransform(images, 3)]), path)


def read_matrix_or_spline(path: FilePath) -> np.ndarray | Spline:
    """What an ITK transform file holds, from fixed to moving RAS: a 4x4 matrix if it is linear, else a ``Spline``."""
    transform = read_itk_transform(path)
    with reading(as_path(path)):
        parts = _parts(transform)
        curved = [n for n, part in enumerate(parts) if not part.IsLinear()]
        if not curved:
            return _product(parts)
        if len(curved) > 1:
            raise InputError(f"It chains {len(curved)} deformable transforms. {_REMEDY}")
        (n,) = curved
        return _spline(_product(parts[:n]), parts[n], _product(parts[n + 1 :]))


def _parts(transform: Any) -> list[Any]:
    # Not by recursion: SimpleITK wraps a kind that it has no class for, such as ITK-SNAP's, in ever new composites.
    if transform.GetName() != "CompositeTransform":
        return [transform]
    transform.FlattenTransform()
    return [transform.GetNthTransform(n).Downcast() for n in range(transform.GetNumberOfTransforms())]


def _product(parts: list[Any]) -> np.ndarray:
    return reduce(np.matmul, map(matrix_of, parts), np.eye(4))


def _spline(after: np.ndarray, curved: Any, before: np.ndarray) -> Spline:
    import SimpleITK as sitk

    if curved.GetName() != "BSplineTransform":
        raise InputError(f"It holds a {curved.GetName()}, which cannot be used. {_REMEDY}")
    if curved.GetOrder() != 3:
        raise InputError(f"It holds a B-spline of order {curved.GetOrder()}. {_REMEDY}")
    images = curved.GetCoefficientImages()
    grid = images[0]
    ijk_to_lps = affine(np.reshape(grid.GetDirection(), (3, 3)) * grid.GetSpacing(), grid.GetOrigin())
    # A matrix that comes first moves behind the spline by carrying the nodes and their displacements back.
    from_lps = np.linalg.inv(before) @ affine(np.diag(LPS_SIGNS))
    coefficients = np.stack([sitk.GetArrayViewFromImage(image) for image in images], axis=-1) @ from_lps[:3, :3].T
    return Spline(after @ before, coefficients, from_lps @ ijk_to_lps)
