"""FireANTs 1.5 by mutual information from matched centres, on the GPU if PyTorch has one."""

import logging
import sys
from types import SimpleNamespace

import numpy as np
import torch
from measures import timed
from scipy.ndimage import map_coordinates

from MultiModalRegLib.geometry.matrices import map_points

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SCHEDULE = {"scales": [4, 2, 1], "iterations": [200, 100, 25], "loss_type": "mi", "progress_bar": False}
ROTATION_STEP, SHIFT_STEP_MM = 0.005, 0.5


class Scan:
    """The little of a SimpleITK image that FireANTs reads, so that it runs where SimpleITK is not installed.

    FireANTs is indifferent to the axes, so they stay RAS.
    """

    def __init__(self, volume):
        self.voxels = volume.array
        self.GetSize = volume.size.tolist
        self.GetSpacing = volume.spacing_mm.tolist
        self.GetOrigin = volume.ijk_to_ras[:3, 3].tolist
        self.GetDirection = (volume.ijk_to_ras[:3, :3] / volume.spacing_mm).ravel().tolist
        self.GetDimension = lambda: 3
        self.GetNumberOfComponentsPerPixel = lambda: 1


def _import_fireants():
    logging.disable(logging.WARNING)  # It remarks on its missing fused operators at every level.
    reader = SimpleNamespace(SimpleITK=SimpleNamespace(Image=Scan), GetArrayFromImage=lambda scan: scan.voxels)
    real = sys.modules.get("SimpleITK")
    sys.modules["SimpleITK"] = reader
    try:
        from fireants.io import image
        from fireants.registration import affine, greedy, rigid
    finally:
        del sys.modules["SimpleITK"]
        sys.modules.update({"SimpleITK": real} if real else {})
    return image, rigid.RigidRegistration, affine.AffineRegistration, greedy.GreedyRegistration


images, Rigid, Affine, Greedy = _import_fireants()


def register(fixed, moving, model):
    """The map of RAS points, and the seconds from arrays on the host to a transform."""
    return timed(_register, fixed, moving, model)


def _register(fixed, moving, model):
    pair = {"fixed_images": _batch(fixed), "moving_images": _batch(moving)}
    rigid = Rigid(**SCHEDULE, **pair, init_translation="cof")
    # Its single default step serves both a quaternion and millimetres, and solves fewer trials.
    steps = [{"params": [rigid.rotation], "lr": ROTATION_STEP}, {"params": [rigid.transl], "lr": SHIFT_STEP_MM}]
    rigid.optimizer = torch.optim.Adam(steps)
    rigid.optimize()
    matrix = rigid.get_rigid_matrix().detach()
    if model == "affine":
        affine = Affine(**SCHEDULE, **pair, init_rigid=matrix, optimizer_lr=ROTATION_STEP)
        affine.optimize()
        matrix = affine.get_affine_matrix().detach()
    if model != "deformable":
        on_host = matrix[0].double().cpu().numpy()
        return lambda points: map_points(on_host, points)

    greedy = Greedy(**SCHEDULE, **pair, init_affine=matrix)
    greedy.optimize()
    # For each fixed voxel, its place in the moving volume, from -1 to 1 along i, j and k.
    places = greedy.get_warped_coordinates(**pair).detach()[0].cpu().numpy()

    def transform(points):
        kji = map_points(np.linalg.inv(fixed.ijk_to_ras), points).T[::-1]
        unit = np.stack([map_coordinates(places[..., axis], kji, order=1, mode="nearest") for axis in range(3)], axis=1)
        return map_points(moving.ijk_to_ras, (unit + 1) / 2 * (moving.size - 1))

    return transform


def _batch(volume):
    image = images.Image(Scan(volume), device=DEVICE)
    # Its mutual information bins intensities from 0 to 1.
    image.array = (image.array - image.array.min()) / (image.array.max() - image.array.min())
    return images.BatchedImages([image])
