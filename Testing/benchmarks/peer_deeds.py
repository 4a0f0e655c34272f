"""deeds (``deedsBCV`` on the path) with its defaults."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from peer_grids import CommonGrid
from scipy.ndimage import affine_transform

from MultiModalRegLib.compute.settings import thread_count

MODELS = ("deformable",)
NODE_VOXELS = 4  # Its last level's spacing.

if not shutil.which("deedsBCV"):
    raise ImportError("deedsBCV is not on the path")


def solve(trial):
    """The transform, and the seconds that deeds itself reports, which leave out its files."""
    grid = CommonGrid(trial)
    with tempfile.TemporaryDirectory() as folder:
        for name, volume in (("fixed", grid.fixed), ("moving", grid.moving)):
            nibabel.Nifti1Image(volume.array.T, np.eye(4)).to_filename(Path(folder, f"{name}.nii.gz"))
        command = ["deedsBCV", "-F", "fixed.nii.gz", "-M", "moving.nii.gz", "-O", "found"]
        environment = os.environ | {"OMP_NUM_THREADS": str(thread_count())}
        told = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=True).stdout
        nodes = np.fromfile(Path(folder, "found_displacements.dat"), np.float32)
    shape = np.array(grid.fixed.array.shape)
    along_j, along_i, along_k = nodes.reshape(3, *shape // NODE_VOXELS)
    shifts = [
        affine_transform(each, each.shape / shape, output_shape=tuple(shape), order=1, mode="nearest")
        for each in (along_i, along_j, along_k)
    ]
    return grid.transform(np.stack(shifts, axis=-1)), float(re.search(r"Total time: (\S+)", told)[1])
