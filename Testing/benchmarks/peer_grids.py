"""What the deformable peers are given: both scans on one isotropic grid, aligned by a start. Neither step is timed."""

import numpy as np

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.boxes import blank
from MultiModalRegLib.geometry.matrices import affine

MOST_VOXELS = 8_000_000


def as_stored(trial):
    """Whether these are real scans of one contrast, as they were stored."""
    return trial.kind.endswith(("-breath", "-beat", "-subjects", "-head"))


def start_of(trial):
    """The headers for one subject's scans as they were stored, and else greedy's affine fit, which the trial keeps."""
    if as_stored(trial) and trial.answer.get("subjects") != "different":
        return np.eye(4)
    if "start_ras" not in trial.answer:
        from peer_greedy import linear_fit

        trial.answer["start_ras"] = linear_fit(trial, "affine")[0].tolist()
    return np.array(trial.answer["start_ras"])


class CommonGrid:
    """``fixed`` and ``moving`` as float32, as fine as the fixed scan's finest side if that makes few enough voxels."""

    def __init__(self, trial):
        scan, self.start = trial.fixed, start_of(trial)
        extent_mm = scan.size * scan.spacing_mm
        spacing_mm = max(scan.spacing_mm.min(), np.cbrt(extent_mm.prod() / MOST_VOXELS))
        size, steps = (extent_mm / spacing_mm + 1e-3).astype(int), spacing_mm / scan.spacing_mm
        centred = affine(np.diag(steps), (scan.size - 1 - steps * (size - 1)) / 2)
        grid = blank(tuple(size[::-1]), scan.ijk_to_ras @ centred)
        self.fixed = mmr.resample(_floats(scan), None, grid)
        self.moving = mmr.resample(_floats(trial.moving), self.start, grid)

    def transform(self, shifts_ijk):
        """From fixed to moving RAS, given how many voxels each voxel moves, in the shape (nk, nj, ni, 3)."""
        ijk_to_ras = self.fixed.ijk_to_ras
        shifts_mm = np.asarray(shifts_ijk @ ijk_to_ras[:3, :3].T, np.float32)
        return self.start @ mmr.FieldTransform(shifts_mm, ijk_to_ras, outside="edge")


def _floats(volume):
    return mmr.Volume(volume.array.astype(np.float32), volume.ijk_to_ras)
