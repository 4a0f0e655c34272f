"""FireANTs 1.5, on the GPU if PyTorch has one, and with its fused operators if they are built.

Real scans of one contrast are bent by local correlation on a common grid. All else is by mutual information from
matched centres.
"""

import logging
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import torch
from peer_grids import CommonGrid, as_stored
from peer_torch import DEVICE, importing_with, timed

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points

MODELS = ("rigid", "affine", "deformable")
FUSED = "fused" if find_spec("fireants_fused_ops") else ""
LEVELS = {"scales": [4, 2, 1], "iterations": [200, 100, 25], "progress_bar": False}
INFORMATION = LEVELS | {"loss_type": f"{FUSED}mi"}
CORRELATION = LEVELS | {"loss_type": f"{FUSED}cc", "cc_kernel_size": 5}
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


logging.disable(logging.WARNING)  # It remarks on missing fused operators at every level.
READER = SimpleNamespace(SimpleITK=SimpleNamespace(Image=Scan), GetArrayFromImage=lambda scan: scan.voxels)
with importing_with(SimpleITK=READER):
    from fireants.io import image as images
    from fireants.registration.affine import AffineRegistration
    from fireants.registration.greedy import GreedyRegistration
    from fireants.registration.rigid import RigidRegistration
print(f"FireANTs runs on {DEVICE}, {'with' if FUSED else 'without'} its fused operators.")


def solve(trial):
    """The transform, and the seconds from arrays on the host to a transform on the device."""
    if as_stored(trial):
        grid = CommonGrid(trial)
        places, seconds = timed(lambda: _bend(_pair(grid.fixed, grid.moving), CORRELATION))
        return grid.start @ _field(places, grid.fixed, grid.moving), seconds
    found, seconds = timed(_register, trial.fixed, trial.moving, trial.answer["model"])
    if trial.answer["model"] == "deformable":
        return _field(found, trial.fixed, trial.moving), seconds
    matrix = found[0].double().cpu().numpy()
    return lambda points: map_points(matrix, points), seconds


def _register(fixed, moving, model):
    pair = _pair(fixed, moving)
    rigid = RigidRegistration(**INFORMATION, **pair, init_translation="cof")
    # Its single default step serves both a quaternion and millimetres, and solves fewer trials.
    steps = [{"params": [rigid.rotation], "lr": ROTATION_STEP}, {"params": [rigid.transl], "lr": SHIFT_STEP_MM}]
    rigid.optimizer = torch.optim.Adam(steps)
    rigid.optimize()
    matrix = rigid.get_rigid_matrix().detach()
    if model == "affine":
        fit = AffineRegistration(**INFORMATION, **pair, init_rigid=matrix, optimizer_lr=ROTATION_STEP)
        fit.optimize()
        matrix = fit.get_affine_matrix().detach()
    return _bend(pair, INFORMATION | {"init_affine": matrix}) if model == "deformable" else matrix


def _bend(pair, settings):
    """For each fixed voxel, its place in the moving volume, from -1 to 1 along i, j and k."""
    greedy = GreedyRegistration(**settings, **pair)
    greedy.optimize()
    return greedy.get_warped_coordinates(**pair).detach()[0]


def _field(places, fixed, moving):
    half = (moving.size - 1) / 2
    ends = map_points(moving.ijk_to_ras @ affine(np.diag(half), half), places.cpu().numpy().reshape(-1, 3))
    starts = map_points(fixed.ijk_to_ras, np.indices(fixed.array.shape).reshape(3, -1)[::-1].T)
    return mmr.FieldTransform(np.float32(ends - starts).reshape(places.shape), fixed.ijk_to_ras, outside="edge")


def _pair(fixed, moving):
    return {"fixed_images": _batch(fixed), "moving_images": _batch(moving)}


def _batch(volume):
    image = images.Image(Scan(volume), device=DEVICE)
    # Its mutual information bins intensities from 0 to 1.
    image.array = (image.array - image.array.min()) / (image.array.max() - image.array.min())
    return images.BatchedImages([image])
