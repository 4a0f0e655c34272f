"""SimpleITK's reading, writing, resampling and inverting. Each function prepares its inputs and returns the work."""

import numpy as np
import SimpleITK as sitk
from trials import FLIP

import MultiModalRegLib as mmr
from MultiModalRegLib.compute.settings import thread_count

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


def inverting(transform, folder):
    """With its default settings, of the displacement alone, already sampled on as many points as our inverse has."""
    bending = mmr.DeformableTransform(np.eye(4), transform.coefficients, transform.grid_to_ras)
    lattice = bending.inverse()
    grid = image_of(mmr.Volume(lattice.coefficients[..., 0], lattice.grid_to_ras))
    place = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    field = sitk.TransformToDisplacementField(transform_of(bending, folder), sitk.sitkVectorFloat32, *place)
    return lambda: sitk.InvertDisplacementField(field)
