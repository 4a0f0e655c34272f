"""Small transform files of every kind that is read, for the fuzzer."""

from functools import partial

import nibabel
import numpy as np
from Testing.compute.fixtures import centred, motion
from Testing.io import scanner
from Testing.io.samples import written

import MultiModalRegLib as mmr

SCAN = mmr.Volume(np.zeros((3, 4, 5)), motion(1, 2, 20) @ centred((3, 4, 5), 9))
POINTS = np.random.default_rng(0).uniform(-30, 30, (6, 3))
LINEAR = mmr.LinearTransform(motion(2, 3, 10))
FIELD = mmr.FieldTransform(np.random.default_rng(1).normal(size=(2, 2, 3, 3)).round(1), centred((2, 2, 3), 30))
CHAIN = FIELD.inverse() @ LINEAR @ mmr.ThinPlateTransform(POINTS.round(), POINTS.round(-1)) @ FIELD
SPLINE = mmr.DeformableTransform(LINEAR.matrix, np.zeros((4, 4, 4, 3)), centred((4, 4, 4), 30))

EULER = (
    '(Transform "EulerTransform")\n(TransformParameters 0.1 -0.2 0.3 4 5 6)\n(CenterOfRotationPoint 1 2 3)\n'
    '(ComputeZYX "false") // a remark\n(FixedImageDimension 3)\n(UseDirectionCosines "true")\n'
)
ELASTIX = [
    EULER,
    '(Transform "AffineLogTransform")\n(TransformParameters 0 0.1 0 0 0 0 0 0 0.1 4 5 6)\n'
    "(CenterOfRotationPoint 1 2 3)\n",
    '(Transform "BSplineTransform")\n(GridSize 4 4 4)\n(GridSpacing 30 29 28)\n(GridOrigin -40 -40 -40)\n'
    "(GridIndex 0 0 0)\n(GridDirection 1 0 0 0 1 0 0 0 1)\n(BSplineTransformSplineOrder 3)\n"
    '(HowToCombineTransforms "Add")\n'
    f'(InitialTransformParameterFileName "first.txt")\n(TransformParameters{" 1" * 192})\n',
    '(Transform "SplineKernelTransform")\n(FixedImageLandmarks 0 0 0 9 0 0 0 9 0 0 0 9 5 5 5)\n'
    "(TransformParameters 0 1 0 9 0 1 0 8 0 0 0 9 5 6 5)\n(SplineRelaxationFactor 0.1)\n",
]


def use(path):
    """Whatever is read must map points both ways."""
    transform = mmr.read_transform(path, fixed=SCAN, moving=SCAN)
    with np.errstate(all="ignore"):
        transform.inverse()(transform(POINTS))


def exported(transform, name, program, folder):
    mmr.write_transform(transform, folder / name, program, fixed=SCAN, moving=SCAN)
    return folder / name


def elastix(text, name, folder):
    written(folder / "first.txt", EULER)
    return written(folder / name, text)


def coefficients(folder):
    image = nibabel.Nifti1Image(np.ones((4, 4, 4, 3), np.float32), np.diag([2, 2, 2, 1]))
    for name, value in {"intent_code": 2007, "intent_p1": 9, "intent_p2": 9, "intent_p3": 9}.items():
        image.header[name] = value
    image.to_filename(folder / "t.nii")
    return folder / "t.nii"


def registration(transform, folder):
    series = {
        role: scanner.save(scanner.series(scanner.noise((2, 2, 2))), folder / role) for role in ("fixed", "moving")
    }
    scans = {role: mmr.read_volume(path) for role, path in series.items()}
    mmr.write_dicom_registration(transform, folder / "t.dcm", **scans, spacing_mm=3)
    return folder / "t.dcm"


SEEDS = {
    "itk-text": [
        *(partial(exported, transform, "t.tfm", "slicer") for transform in (LINEAR, CHAIN, SPLINE)),
        lambda folder: written(
            folder / "t.tfm",
            "Transform: Similarity3DTransform_double_3_3\nParameters: 0 0.1 0 1 2 3 1\nFixedParameters: 0 0 0\n",
        ),
    ],
    "itk-binary": [partial(exported, CHAIN, "t.h5", "slicer"), partial(exported, LINEAR, "t.mat", "ants")],
    "elastix": [
        *(partial(elastix, text, "t.txt") for text in ELASTIX),
        partial(elastix, 'Transform = "TranslationTransform"\nTransformParameters = [4, 5, 6.5]\n', "t.toml"),
    ],
    "fsl": [partial(exported, LINEAR, "t.mat", "fsl"), partial(exported, FIELD, "t.nii", "fsl"), coefficients],
    "fields": [partial(exported, FIELD, "t.nii", "ants"), partial(exported, FIELD, "t.nrrd", "slicer")],
    "registration": [partial(registration, LINEAR), partial(registration, FIELD)],
}
