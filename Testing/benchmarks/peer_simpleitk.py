"""SimpleITK's reading, writing, resampling and inverting. Each function prepares its inputs and returns the work."""

import numpy as np
import SimpleITK as sitk
from trials import FLIP

from MultiModalRegLib.compute.settings import thread_count
from MultiModalRegLib.transforms.sampling import displacements

# It has no Catmull-Rom. Its cubic B-spline reads as many voxels.
INTERPOLATORS = {"linear": sitk.sitkLinear, "cubic": sitk.sitkBSpline, "labels": sitk.sitkNearestNeighbor}
sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(thread_count())


def image_of(volume, dtype=None):
    image = sitk.GetImageFromArray(volume.array.astype(dtype or volume.array.dtype, copy=False))
    ijk_to_lps = FLIP[:, None] * volume.ijk_to_ras[:3]
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetOrigin(ijk_to_lps[:, 3].tolist())
    image.SetDirection((ijk_to_lps[:, :3] / volume.spacing_mm).ravel().tolist())
    return image


def transform_of(transform, folder):
    transform.save(folder / "peer.h5")
    return sitk.ReadTransform(str(folder / "peer.h5"))


def reading(path):
    return lambda: sitk.ReadImage(str(path))


def writing(volume, path):
    image = image_of(volume)
    return lambda: sitk.WriteImage(image, str(path))


def resampling(volume, transform, like, interpolation, folder):
    arguments = image_of(volume), image_of(like), transform_of(transform, folder), INTERPOLATORS[interpolation]
    return lambda: sitk.Resample(*arguments)


def inverting(transform, grid):
    """With its default settings, of a displacement that is already sampled on the grid."""
    field = sitk.GetImageFromArray(displacements(transform, grid) * FLIP.astype(np.float32), isVector=True)
    field.CopyInformation(image_of(grid))
    return lambda: sitk.InvertDisplacementField(field)
