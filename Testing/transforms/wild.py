"""A deformation as harsh as one between two people: strong compression, large displacement, and a sliding surface."""

import numpy as np
from scipy.ndimage import gaussian_filter, zoom
from Testing.compute.fixtures import centred, motion

import MultiModalRegLib as mmr
from MultiModalRegLib.transforms.sampling import displacements


def wild_deformation(shape, step_mm=1.0, seed=0, steps=10, slide_mm=25.0):
    """Many small steps of two scales, composed, after a slide along a plane. Its lattice is oblique."""
    random, grid_to_ras = np.random.default_rng(seed), motion(seed + 1, 0, 20) @ centred(shape, step_mm)
    fade = np.einsum("k,j,i->kji", *(np.sin(np.pi * np.linspace(0, 1, count)) for count in shape))[..., None] ** 2
    transform = mmr.LinearTransform(np.eye(4))
    for coarse in ((4, 4, 4), tuple(count // 6 for count in shape)):
        noise = gaussian_filter(random.normal(size=(*coarse, 3)), (0.6, 0.6, 0.6, 0))
        velocity = np.stack([zoom(noise[..., c], np.divide(shape, coarse), order=1) for c in range(3)], axis=-1) * fade
        steepest = max(np.abs(np.diff(velocity, axis=axis)).max() for axis in range(3))
        small = mmr.DeformableTransform(np.eye(4), 0.25 * step_mm * velocity / steepest, grid_to_ras)
        transform = transform @ mmr.ChainTransform([small] * steps)
    side = np.tanh(np.arange(shape[1]) - shape[1] / 2)[:, None, None]
    reach_mm = min(slide_mm, 0.25 * shape[2] * step_mm)
    slide = mmr.DeformableTransform(np.eye(4), reach_mm * side * fade * grid_to_ras[:3, 0] / step_mm, grid_to_ras)
    coefficients = displacements(slide @ transform, mmr.Volume(np.zeros(shape, bool), grid_to_ras))
    return mmr.DeformableTransform(motion(seed, 5, 10) @ np.diag([1.1, 1, 0.9, 1]), coefficients, grid_to_ras)
