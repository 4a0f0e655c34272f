"""elastix's parameter files, against the ITK transforms that elastix builds on."""

import numpy as np
import pytest
import SimpleITK as sitk
from Testing.io.outside_readers import mapped_by_itk

import MultiModalRegLib as mmr

POINTS = np.random.default_rng(0).uniform(-20, 20, (50, 3))
EULER = '(Transform "EulerTransform")\n(TransformParameters 0.1 -0.2 0.3 4 5 6)\n(CenterOfRotationPoint 1 2 3)\n'
RIGID = sitk.Euler3DTransform((1, 2, 3), 0.1, -0.2, 0.3, (4, 5, 6))


def words(numbers):
    return " ".join(map(str, np.ravel(numbers)))


def spline():
    """On an oblique, left-handed grid: the ITK transform, and its lines in elastix's file."""
    directions = np.reshape(RIGID.GetMatrix(), (3, 3)) * (1, 1, -1)
    origin, transform = directions @ (-90, -100, -110), sitk.BSplineTransform(3)
    transform.SetFixedParameters([7, 8, 9, *origin, 30, 29, 28, *directions.ravel()])
    transform.SetParameters(np.random.default_rng(1).normal(0, 3, 3 * 7 * 8 * 9).tolist())
    return transform, (
        f'(Transform "BSplineTransform")\n(TransformParameters {words(transform.GetParameters())})\n(GridSize 7 8 9)\n'
        f"(GridSpacing 30 29 28)\n(GridOrigin {words(origin)})\n(GridDirection {words(directions.T)})\n"
    )


def read(folder, text, name="TransformParameters.1.txt"):
    (folder / name).write_text(text, encoding="utf-8", newline="")
    return mmr.read_transform(folder / name)


@pytest.mark.parametrize(
    "text",
    [
        EULER,
        "\ufeff// Größe (1)\r\n\r\n" + EULER.replace(")\n", ")  // a remark\r\n").replace(" 4", "\t4"),
        EULER.rstrip() + '\n(ComputeZYX "false")',
    ],
)
def test_a_rigid_result_as_editors_save_it(tmp_path, text):
    assert np.allclose(read(tmp_path, text)(POINTS), mapped_by_itk(RIGID, POINTS))


def test_toml_and_the_other_order_of_angles(tmp_path):
    text = 'Transform = "EulerTransform"\nTransformParameters = [0.1, -0.2, 0.3, 4, 5, 6]\n'
    ours = read(tmp_path, text + "CenterOfRotationPoint = [1, 2, 3]\nComputeZYX = true\n", "t.toml")
    theirs = sitk.Euler3DTransform(RIGID)
    theirs.SetComputeZYX(True)
    assert np.allclose(ours(POINTS), mapped_by_itk(theirs, POINTS))


@pytest.mark.parametrize("folder", ["", "out/", "/moved (old)/", "C:\\Program Files (x86)\\out\\"])
@pytest.mark.parametrize("entry", ["InitialTransformParameterFileName", "InitialTransformParametersFileName"])
def test_the_initial_transform_comes_first_also_after_a_move(tmp_path, entry, folder):
    (tmp_path / "TransformParameters.0.txt").write_text(EULER)
    bent, text = spline()
    text += f'({entry} "{folder}TransformParameters.0.txt")\n'
    assert np.allclose(read(tmp_path, text)(POINTS), mapped_by_itk(bent, mapped_by_itk(RIGID, POINTS)), atol=1e-4)
    summed = mapped_by_itk(bent, POINTS) + mapped_by_itk(RIGID, POINTS) - POINTS
    assert np.allclose(read(tmp_path, text + '(HowToCombineTransforms "Add")')(POINTS), summed, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (EULER[:50], "truncated"),
        (EULER.replace("(Center", "//"), "no CenterOfRotationPoint"),
        ('(Transform "EulerTransform")\n(Metric "AdvancedMattesMutualInformation")', "settings and not its result"),
        (EULER + "(FixedImageDimension 2)", "2D"),
        (EULER + '(UseDirectionCosines "false")', "two scans"),
        (EULER + '(InitialTransformParameterFileName "gone.txt")', "gone.txt, which is missing"),
        (EULER + '(InitialTransformParameterFileName "loop.txt")', "circle"),
        (EULER.replace("Euler", "WeightedCombination"), "transformix"),
        (spline()[1].replace("7 8 9", "7000 8000 9000"), "limit"),
        (spline()[1].replace("7 8 9", "7 8 10"), "do not fill"),
    ],
    ids=range(10),
)
def test_refusals_name_the_cause(tmp_path, text, cause):
    (tmp_path / "loop.txt").write_text(EULER + '(InitialTransformParameterFileName "TransformParameters.1.txt")')
    with pytest.raises(mmr.InputError, match=cause):
        read(tmp_path, text)
