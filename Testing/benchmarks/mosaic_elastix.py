"""A mosaic by elastix: each view registered to the one before it, by correlation inside the two fans."""

import itk
import numpy as np
from peer_elastix import COMMON, RIGID, _image
from trials import FLIP

import MultiModalRegLib as mmr
from MultiModalRegLib.compute.settings import thread_count
from MultiModalRegLib.geometry.matrices import affine

SETTINGS = {
    **COMMON,
    **RIGID,
    "Metric": "AdvancedNormalizedCorrelation",
    "AutomaticTransformInitialization": "false",
    "RequiredRatioOfValidSamples": 0.05,
}


def chain(views, clock):
    """A transform for each view, and the time that elastix took. Where it stops with an error, the headers hold."""
    images = [_image(view) for view in views]
    masks = [_image(mmr.Volume(view.array > 0, view.ijk_to_ras)).astype(itk.UC) for view in views]
    transforms, seconds = [mmr.LinearTransform(np.eye(4))], 0.0
    for n in range(len(views) - 1):
        parameters = itk.ParameterObject.New()
        parameters.AddParameterMap({key: [str(value)] for key, value in SETTINGS.items()})
        method = itk.ElastixRegistrationMethod.New(images[n], images[n + 1])
        method.SetFixedMask(masks[n])
        method.SetMovingMask(masks[n + 1])
        method.SetParameterObject(parameters)
        method.SetLogToConsole(False)
        method.SetNumberOfThreads(thread_count())
        began, step = clock(), np.eye(4)
        try:
            method.Update()
            combined = method.GetCombinationTransform()
            ends = [tuple(combined.TransformPoint(point)) for point in (np.eye(4, 3) * FLIP).tolist()] * FLIP
            step = affine((ends[:3] - ends[3]).T, ends[3])
        except RuntimeError:
            pass
        seconds += clock() - began
        transforms.append(mmr.LinearTransform(step) @ transforms[-1])
    return transforms, seconds
