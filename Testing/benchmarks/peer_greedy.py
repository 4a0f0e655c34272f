"""greedy (``picsl-greedy``): normalised mutual information from matched centres, on three levels."""

import io

import numpy as np
import SimpleITK as sitk
from measures import timed
from peer_simpleitk import image_of
from picsl_greedy import Greedy3D
from trials import FLIP

from MultiModalRegLib.compute.settings import thread_count
from MultiModalRegLib.geometry.matrices import map_points


def register(fixed, moving, model):
    """The map of RAS points, and the seconds from images in memory to a transform in memory."""
    greedy = Greedy3D()
    images = {"fixed": image_of(fixed, np.float32), "moving": image_of(moving, np.float32)}
    common = f"-threads {thread_count()} -V 0 -i fixed moving -m NMI -n 100x50x10"
    quiet = {"out": io.StringIO(), "err": io.StringIO()}

    def run():
        freedom = 12 if model == "affine" else 6
        greedy.execute(f"{common} -a -dof {freedom} -ia-image-centers -o linear", **images, linear=None, **quiet)
        if model == "deformable":
            greedy.execute(f"{common} -it linear -o warp", warp=None, **quiet)

    _, seconds = timed(run)

    def transform(points_ras):
        if model == "deformable":
            warp = sitk.DisplacementFieldTransform(sitk.Cast(greedy["warp"], sitk.sitkVectorFloat64))
            points_ras = np.array([warp.TransformPoint(point) for point in (points_ras * FLIP).tolist()]) * FLIP
        return map_points(np.asarray(greedy["linear"]), points_ras)

    return transform, seconds
