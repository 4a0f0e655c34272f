"""Phantom ultrasound views, made once, and their preparation on a device."""

from functools import cache

import numpy as np

from MultiModalRegLib.mosaicing.options import MosaicOptions
from MultiModalRegLib.mosaicing.overlaps import Ensemble
from MultiModalRegLib.mosaicing.views import prepare_views, view_resolutions
from MultiModalRegLib.phantoms.fans import phantom_views
from MultiModalRegLib.preparation.ultrasound import examine_ultrasound

views_of = cache(phantom_views)


def prepared(workspace, phantom, shadows="auto", skin="auto"):
    """The ensemble of a phantom's views, and their true poses."""
    scans = [examine_ultrasound(view, "view") for view in phantom.views]
    levels, options = view_resolutions(scans), MosaicOptions(shadows=shadows, skin=skin)
    ensemble = Ensemble(workspace, list(prepare_views(workspace, scans, levels, options)), levels, bool)
    poses = [np.linalg.inv(truth.matrix) @ scan.frame_to_ras for truth, scan in zip(phantom.truths, scans, strict=True)]
    return ensemble, np.array(poses)


def read_level(workspace, level, points):
    """Intensities from 0 to 1 at points of a level's frame, by scipy; NaN unless all eight corners are present."""
    from scipy.ndimage import map_coordinates

    voxels = workspace.download(level.voxels).astype(float)
    to_ijk = np.linalg.inv(level.ijk_to_frame)
    kji = (points @ to_ijk[:3, :3].T + to_ijk[:3, 3]).T[::-1]
    return map_coordinates(np.where(voxels < 0, np.nan, voxels), kji, order=1, cval=np.nan) / 32767
