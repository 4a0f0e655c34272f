"""What the kernels compute, written plainly in float64."""

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import convolve1d, map_coordinates
from scipy.special import entr

from MultiModalRegLib.geometry.matrices import affine, map_points

BRIGHTEST = 32767
PATCH, CHUNK = 32, 2048


def grid_points(shape, ijk_to_mm):
    """The centres of an array's voxels, of shape (*shape, 3)."""
    return map_points(ijk_to_mm, np.moveaxis(np.indices(shape)[::-1], 0, -1))


def at(array, ijk, order=1):
    return map_coordinates(np.asarray(array, float), np.moveaxis(ijk, -1, 0)[::-1], order=order, mode="nearest")


def trilinear(voxels, ijk):
    """The values, and which lie inside with no missing voxel around them."""
    inside = ((ijk >= 0) & (ijk <= np.array(voxels.shape[::-1]) - 1)).all(axis=-1)
    return at(voxels, ijk), inside & (at(voxels < 0, ijk) == 0)


def mutual_information(source, target, bins, window, normalised):
    """Nearest bins for the source and linear binning for the target, smoothed by the window."""
    scale = (bins - 3) / (BRIGHTEST + 1)
    weights = np.maximum(1 - np.abs(target[:, None] * scale + 1 - np.arange(bins)), 0)
    joint = np.eye(bins)[np.floor(source * scale + 1.5).astype(int)].T @ weights / len(source)
    for axis in (0, 1):
        joint = convolve1d(joint, [window, 1 - 2 * window, window], axis, mode="constant")
    apart, both = entr(joint.sum(axis=0)).sum() + entr(joint.sum(axis=1)).sum(), entr(joint).sum()
    return apart / both if normalised else apart - both


def in_patches(values):
    """From the order in which samples are stored to the shape (patches, PATCH)."""
    return np.concatenate([values[n : n + CHUNK].reshape(PATCH, -1).T for n in range(0, len(values), CHUNK)])


def local_correlation(source, channels, valid, noise, sign):
    """The weighted share of each patch's variance that a ridge regression with signed gains explains."""
    valid = in_patches(valid)
    counts = valid.sum(axis=1)

    def centred(values):
        values = in_patches(values) * valid
        return (values - (values.sum(axis=1) / np.maximum(counts, 1))[:, None]) * valid

    own, others, floor = centred(source), np.stack([centred(c) for c in channels], 2), PATCH * (noise * BRIGHTEST) ** 2
    explained = np.zeros(len(own))
    for used in [[0], [1], [0, 1]][: 2 * len(channels) - 1]:
        design = others[..., used]
        shared = np.einsum("pmc,pm->pc", design, own)
        normal = np.einsum("pmc,pmd->pcd", design, design) + floor * np.eye(len(used))
        gains = np.linalg.solve(normal, shared[..., None])[..., 0]
        allowed = (gains * np.array([sign, 1])[used] >= 0).all(axis=1)
        explained = np.maximum(explained, allowed * (gains * shared).sum(axis=1))
    spread = np.square(own).sum(axis=1)
    weights = (counts > PATCH / 2) * spread / (spread + floor)
    return np.average(explained / (spread + floor), weights=weights)


def pose_step(step, radius_mm):
    """The motion for 6 or 12 parameters, to first order."""
    linear = np.cross(np.eye(3), step[3:]) if len(step) == 6 else step[3:].reshape(3, 3)
    return affine(np.eye(3) + linear / radius_mm, step[:3])


def slopes(function, point, h=1e-4):
    """Central differences, with the parameters as the last axis."""
    steps = h * np.eye(np.shape(point)[-1])
    return np.stack([(function(point + step) - function(point - step)) / (2 * h) for step in steps], axis=-1)


def spline(coefficients, ijk):
    """A cubic B-spline of vectors at lattice positions of shape (..., 3)."""
    basis = BSpline.basis_element(np.arange(-2.0, 3), extrapolate=False)
    i, j, k = (np.nan_to_num(basis(ijk[..., [a]] - np.arange(coefficients.shape[2 - a]))) for a in range(3))
    return np.einsum("...k,...j,...i,kjic->...c", k, j, i, coefficients.astype(float), optimize=True)


def deformed(transform, points):
    shifts = spline(transform.coefficients, map_points(np.linalg.inv(transform.grid_to_ras), points))
    return map_points(transform.matrix, points + shifts)


def catmull_rom(array, ijk):
    """Keys's cubic convolution with a = -1/2, repeating the edge."""
    weights = []
    for axis in range(3):
        count = array.shape[2 - axis]
        taps = np.arange(-1, count + 2)
        d = np.abs(ijk[..., [axis]].clip(0, count - 1) - taps)
        kernel = np.where(d < 1, 1.5 * d**3 - 2.5 * d**2 + 1, (d < 2) * (-0.5 * d**3 + 2.5 * d**2 - 4 * d + 2))
        weights.append(kernel @ np.eye(count)[taps.clip(0, count - 1)])
    return np.einsum("...i,...j,...k,kji->...", *weights, array.astype(float), optimize=True)
