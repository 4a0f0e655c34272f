"""elastix (``itk-elastix``) with the settings of SlicerElastix's generic presets."""

import itk
import numpy as np
from measures import timed
from trials import FLIP

import MultiModalRegLib as mmr
from MultiModalRegLib.compute.settings import thread_count

COMMON = {
    "Registration": "MultiResolutionRegistration",
    "Metric": "AdvancedMattesMutualInformation",
    "NumberOfHistogramBins": 32,
    "Optimizer": "AdaptiveStochasticGradientDescent",
    "NumberOfResolutions": 4,
    "FixedImagePyramid": "FixedRecursiveImagePyramid",
    "MovingImagePyramid": "MovingRecursiveImagePyramid",
    "ImageSampler": "Random",
    "NumberOfSpatialSamples": 2048,
    "NewSamplesEveryIteration": "true",
    "Interpolator": "BSplineInterpolator",
    "BSplineInterpolationOrder": 1,
    "ResampleInterpolator": "FinalLinearInterpolator",
    "Resampler": "DefaultResampler",
    "HowToCombineTransforms": "Compose",
    "UseDirectionCosines": "true",
    "WriteResultImage": "false",
}
RIGID = {
    "Transform": "EulerTransform",
    "AutomaticScalesEstimation": "true",
    "AutomaticTransformInitialization": "true",
    "MaximumNumberOfIterations": 250,
}
SPLINE = {"Transform": "BSplineTransform", "FinalGridSpacingInPhysicalUnits": 16, "MaximumNumberOfIterations": 500}
STAGES = {"rigid": [RIGID], "affine": [RIGID | {"Transform": "AffineTransform"}], "deformable": [RIGID, SPLINE]}
MODELS = tuple(STAGES)


def solve(trial):
    return register(trial.fixed, trial.moving, trial.answer["model"], trial.fixed_mask)


def register(fixed, moving, model, fixed_mask=None):
    """The map of RAS points, and the seconds from images in memory to a transform in memory."""
    parameters = itk.ParameterObject.New()
    sampler = {} if fixed_mask is None else {"ImageSampler": "RandomSparseMask", "ErodeMask": "false"}
    for stage in STAGES[model]:
        parameters.AddParameterMap({key: [str(value)] for key, value in (COMMON | stage | sampler).items()})
    method = itk.ElastixRegistrationMethod.New(_image(fixed), _image(moving))
    if fixed_mask is not None:
        method.SetFixedMask(_image(mmr.Volume(fixed_mask.array != 0, fixed_mask.ijk_to_ras), np.uint8))
    method.SetParameterObject(parameters)
    method.SetLogToConsole(False)
    method.SetNumberOfThreads(thread_count())
    _, seconds = timed(method.Update)
    combined = method.GetCombinationTransform()
    if model == "deformable":
        field = itk.transform_to_displacement_field_filter(
            transform=combined, reference_image=_image(fixed), use_reference_image=True
        )
        return mmr.FieldTransform(itk.array_from_image(field) * FLIP, fixed.ijk_to_ras, outside="edge"), seconds

    def transform(points_ras):
        return np.array([tuple(combined.TransformPoint(point)) for point in (points_ras * FLIP).tolist()]) * FLIP

    return transform, seconds


def _image(volume, dtype=np.float32):
    image = itk.image_from_array(volume.array.astype(dtype))
    ijk_to_lps = FLIP[:, None] * volume.ijk_to_ras[:3]
    image.SetSpacing(volume.spacing_mm.tolist())
    image.SetOrigin(ijk_to_lps[:, 3].tolist())
    image.SetDirection(itk.matrix_from_array(np.ascontiguousarray(ijk_to_lps[:, :3] / volume.spacing_mm)))
    return image
