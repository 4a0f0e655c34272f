"""Boxes of voxels within a grid. A box is its first and its past-the-end index along i, j and k."""

import numpy as np
from numpy.typing import ArrayLike

from .matrices import affine, map_points
from .volume import Volume


def blank(shape: ArrayLike, ijk_to_ras: np.ndarray) -> Volume:
    """A volume that takes no memory, for its grid."""
    return Volume(np.broadcast_to(np.uint8(0), np.asarray(shape, int)), ijk_to_ras)


def grid_in(grid: Volume, box: np.ndarray) -> Volume:
    return blank((box[1] - box[0])[::-1], grid.ijk_to_ras @ affine(shift=box[0]))


def index_of(box: np.ndarray) -> tuple[slice, ...]:
    """What takes a box out of an array indexed [k, j, i]."""
    return tuple(map(slice, *box[:, ::-1].tolist()))


def box_around(points_ras: np.ndarray, grid: Volume) -> np.ndarray | None:
    """The voxels of a grid that the bounds of some points touch, or None."""
    ijk = map_points(np.linalg.inv(grid.ijk_to_ras), points_ras)
    box = np.array([np.floor(ijk.min(axis=0) + 0.501), np.ceil(ijk.max(axis=0) + 0.499)]).clip(0, grid.size)
    return box.astype(int) if (box[1] > box[0]).all() else None


def box_of(part: Volume, grid: Volume) -> np.ndarray | None:
    """Where a volume lies if its voxels are those of a grid, though perhaps beyond that grid's edge."""
    to_grid = np.linalg.solve(grid.ijk_to_ras, part.ijk_to_ras)
    first = np.rint(to_grid[:3, 3])
    furthest = np.abs(to_grid - affine(shift=first))[:3] @ [*part.size, 1]
    return np.array([first, first + part.size], int) if furthest.max() < 0.01 else None


def shared_box(first: np.ndarray, second: np.ndarray) -> np.ndarray | None:
    box = np.array([np.maximum(first[0], second[0]), np.minimum(first[1], second[1])])
    return box if (box[1] > box[0]).all() else None


def marked_box(voxels: np.ndarray) -> np.ndarray | None:
    """The smallest box around the non-zero voxels, or None."""
    slices = np.flatnonzero(voxels.max(axis=(1, 2)))
    if not slices.size:
        return None
    shadow = voxels[slices[0] : slices[-1] + 1].max(axis=0)
    used = np.flatnonzero(shadow.max(axis=0)), np.flatnonzero(shadow.max(axis=1)), slices
    return np.array([[indices[0], indices[-1] + 1] for indices in used]).T


def cropped(voxels: np.ndarray, ijk_to_ras: np.ndarray) -> Volume | None:
    """A copy of the smallest box around the non-zero voxels, or None."""
    box = marked_box(voxels)
    return None if box is None else Volume(voxels[index_of(box)].copy(), ijk_to_ras @ affine(shift=box[0]))


def labelled_boxes(labels: np.ndarray) -> dict[int, np.ndarray]:
    """The smallest box around each non-zero value of a label map."""
    from scipy.ndimage import find_objects

    if labels.dtype.kind in "ui" and labels.min() >= 0 and labels.max() < 1 << 16:
        values, indices = np.arange(1, 1 << 16), labels
    else:
        values = np.setdiff1d(labels[labels == labels], [0])
        indices = np.where(np.isin(labels, values), np.searchsorted(values, labels) + 1, 0)
    return {
        int(value): np.array([[span.start, span.stop] for span in spans[::-1]]).T
        for value, spans in zip(values, find_objects(indices), strict=False)
        if spans
    }
