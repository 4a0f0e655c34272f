"""greedy (``picsl-greedy``) on three levels.

Real scans of one contrast are compared by local correlation, and bent on a common grid. All else is by normalised
mutual information. Linear fits start from matched centres.
"""

import io
import tempfile

import numpy as np
import SimpleITK as sitk
from measures import timed
from peer_grids import CommonGrid, as_stored
from peer_simpleitk import image_of
from picsl_greedy import Greedy3D
from trials import FLIP

import MultiModalRegLib as mmr
from MultiModalRegLib.compute.settings import thread_count

MODELS = ("rigid", "affine", "deformable")
CORRELATION, INFORMATION = "-m NCC 2x2x2", "-m NMI"


def solve(trial):
    """The transform, and the seconds from images in memory to a transform in memory."""
    if as_stored(trial):
        grid = CommonGrid(trial)
        field, seconds = _bend(grid.fixed, grid.moving, CORRELATION)
        return grid.start @ field, seconds
    matrix, seconds = linear_fit(trial, trial.answer["model"])
    if trial.answer["model"] != "deformable":
        return mmr.LinearTransform(matrix), seconds
    with tempfile.NamedTemporaryFile(suffix=".mat") as linear:
        np.savetxt(linear.name, matrix)
        field, bending_seconds = _bend(trial.fixed, trial.moving, f"{INFORMATION} -it {linear.name}")
    return matrix @ field, seconds + bending_seconds


def linear_fit(trial, model):
    metric, freedom = CORRELATION if as_stored(trial) else INFORMATION, 12 if model == "affine" else 6
    flags, mask = f"{metric} -a -dof {freedom} -ia-image-centers", {}
    if trial.fixed_mask is not None:
        flags, mask = f"{flags} -gm mask", {"mask": image_of(trial.fixed_mask, np.float32)}
    return _run(trial.fixed, trial.moving, flags, np.array, **mask)


def _bend(fixed, moving, flags):
    shifts_lps, seconds = _run(fixed, moving, flags, sitk.GetArrayFromImage)
    return mmr.FieldTransform(shifts_lps * FLIP.astype(np.float32), fixed.ijk_to_ras, outside="edge"), seconds


def _run(fixed, moving, flags, to_array, **inputs):
    greedy = Greedy3D()
    command = f"-threads {thread_count()} -V 0 -i fixed moving -n 100x50x10 {flags} -o found"
    inputs |= {"fixed": image_of(fixed, np.float32), "moving": image_of(moving, np.float32)}
    _, seconds = timed(greedy.execute, command, found=None, out=io.StringIO(), err=io.StringIO(), **inputs)
    return to_array(greedy["found"]), seconds
