import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from Testing.io.outside_readers import mapped_by_itk, mapped_by_mrml, mrml_transform, save_mrml_transform

from MultiModalRegLib import InputError
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.io.spline_files import Spline, read_matrix_or_spline, write_spline


def random_spline(handedness=1):
    rng = np.random.default_rng(0)
    axes = Rotation.random(random_state=1).as_matrix() * (9, 12, 15 * handedness)
    matrix = affine(Rotation.random(random_state=2).as_matrix() + rng.normal(0, 0.05, (3, 3)), (30, -20, 5))
    return Spline(matrix, rng.normal(0, 3, (6, 7, 8, 3)), affine(axes, (-40, 25, 100)))


def points_in(spline, margin_nodes):
    last = np.array(spline.coefficients.shape[2::-1]) - 1
    return map_points(spline.ijk_to_ras, np.random.default_rng(3).uniform(margin_nodes, last - margin_nodes, (300, 3)))


def mapped_by_scipy(spline, points):
    kji = map_points(np.linalg.inv(spline.ijk_to_ras), points).T[::-1]
    fields = np.moveaxis(spline.coefficients.astype(float), 3, 0)
    shifts = [map_coordinates(field, kji, order=3, prefilter=False, mode="grid-constant") for field in fields]
    return map_points(spline.matrix, points + np.transpose(shifts))


def itk_spline(order=3):
    transform = sitk.BSplineTransform(3, order)
    transform.SetTransformDomainOrigin((-50, -50, -50))
    transform.SetTransformDomainPhysicalDimensions((100, 110, 120))
    transform.SetTransformDomainMeshSize((3, 4, 5))
    transform.SetParameters(np.random.default_rng(4).normal(0, 3, transform.GetNumberOfParameters()).tolist())
    return transform


@pytest.mark.parametrize("reader", [mapped_by_itk, mapped_by_mrml])
@pytest.mark.parametrize("handedness", [1, -1])
@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_other_programs_map_points_as_scipy_does(tmp_path, suffix, handedness, reader):
    spline, path = random_spline(handedness), tmp_path / f"warp{suffix}"
    write_spline(spline, path)
    inside = points_in(spline, 1)
    assert np.abs(reader(path, inside) - mapped_by_scipy(spline, inside)).max() < 1e-6

    write_spline(spline.with_zero_rim(), path)
    everywhere = points_in(spline, -4)
    assert np.abs(reader(path, everywhere) - mapped_by_scipy(spline, everywhere)).max() < 1e-6


def test_a_zero_rim_is_added_only_once():
    padded = random_spline().with_zero_rim()
    assert padded.coefficients.shape == padded.with_zero_rim().coefficients.shape == (12, 13, 14, 3)


@pytest.mark.parametrize("through_slicer", [False, True])
@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_round_trip(tmp_path, suffix, through_slicer):
    spline, path = random_spline(), tmp_path / f"warp{suffix}"
    write_spline(spline, path)
    if through_slicer:
        save_mrml_transform(mrml_transform(path), path)
    back = read_matrix_or_spline(path)
    assert back.coefficients.dtype == np.float32
    assert np.array_equal(back.coefficients, spline.coefficients)
    assert np.allclose(back.matrix, spline.matrix, atol=1e-9)
    assert np.allclose(back.ijk_to_ras, spline.ijk_to_ras, atol=1e-9)


@pytest.mark.parametrize("chain", ["S", "AS", "SR", "ARSR"])
def test_reads_itk_chains(tmp_path, chain):
    parts = {
        "S": itk_spline(),
        "R": sitk.Euler3DTransform((5, 6, 7), 0.3, -0.2, 1.0, (4, 5, -6)),
        "A": sitk.AffineTransform((1.1, 0.1, 0, 0, 0.9, 0.2, 0, 0, 1), (1, 2, 3), (9, 8, 7)),
    }
    transform = sitk.CompositeTransform([parts[name] for name in chain]) if len(chain) > 1 else parts["S"]
    sitk.WriteTransform(transform, str(tmp_path / "t.h5"))
    spline = read_matrix_or_spline(tmp_path / "t.h5")
    points = points_in(spline, 1)
    assert np.abs(mapped_by_itk(transform, points) - mapped_by_scipy(spline, points)).max() < 1e-5


def test_a_linear_file_gives_a_matrix(tmp_path):
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 2, 3)), str(tmp_path / "t.h5"))
    assert np.array_equal(read_matrix_or_spline(tmp_path / "t.h5"), affine(shift=(-1, -2, 3)))


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("MatrixOffsetTransformBase", "1 0.1 0 0 0.9 0 0.2 0 1 4 5 6"),
        ("QuaternionRigidTransform", "0.6 0 0 0.8 4 5 6"),
    ],
)
def test_kinds_that_simpleitk_has_no_class_for(tmp_path, kind, parameters):
    path = tmp_path / "t.txt"
    path.write_text(
        f"#Insight Transform File V1.0\n#Transform 0\nTransform: {kind}_double_3_3\n"
        f"Parameters: {parameters}\nFixedParameters: 7 8 9\n"
    )
    points = points_in(random_spline(), 0)
    assert np.allclose(map_points(read_matrix_or_spline(path), points), mapped_by_itk(path, points))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: sitk.DisplacementFieldTransform(sitk.Image([4, 4, 4], sitk.sitkVectorFloat64)), "DisplacementField"),
        (lambda: sitk.CompositeTransform([itk_spline(), itk_spline()]), "chains 2"),
        (lambda: itk_spline(order=2), "order 2"),
        (
            lambda: sitk.CompositeTransform([itk_spline(), sitk.AffineTransform((1, 1, 0, 0, 1, 0, 0, 0, 1), [0] * 3)]),
            "sheared",
        ),
    ],
)
def test_names_what_it_cannot_represent(tmp_path, make, cause):
    sitk.WriteTransform(make(), str(tmp_path / "t.h5"))
    with pytest.raises(InputError, match=rf"t\.h5.*{cause}"):
        read_matrix_or_spline(tmp_path / "t.h5")


def test_names_a_spline_that_slicer_inverted(tmp_path):
    write_spline(random_spline(), tmp_path / "t.h5")
    node = mrml_transform(tmp_path / "t.h5")
    node.Inverse()
    save_mrml_transform(node, tmp_path / "t.h5")
    with pytest.raises(InputError, match="inverted in Slicer"):
        read_matrix_or_spline(tmp_path / "t.h5")


@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_truncated_files_are_refused_quietly(tmp_path, suffix, capfd):
    path = tmp_path / f"t{suffix}"
    write_spline(random_spline(), path)
    content = path.read_bytes()
    for length in [*range(0, 340, 7), *range(380, len(content) - 30, 499)]:
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=path.name):
            read_matrix_or_spline(path)
    assert not capfd.readouterr().err


def test_matlab_files_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.h5"):
        write_spline(random_spline(), tmp_path / "t.mat")
