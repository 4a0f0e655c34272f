"""ConvexAdam 0.2 with its defaults, on the GPU if PyTorch has one."""

from types import SimpleNamespace

import torch
from peer_grids import CommonGrid
from peer_torch import importing_with, timed

with importing_with(SimpleITK=SimpleNamespace(Image=object), nibabel=SimpleNamespace(Nifti1Image=object)):
    from convexAdam.convex_adam_MIND import convex_adam_pt

MODELS = ("deformable",)


def solve(trial):
    """The transform, and the seconds from arrays on the host to a field on the host."""
    grid = CommonGrid(trial)
    shifts_kji, seconds = timed(convex_adam_pt, torch.tensor(grid.fixed.array), torch.tensor(grid.moving.array))
    return grid.transform(shifts_kji[..., ::-1]), seconds
