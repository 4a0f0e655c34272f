import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import map_coordinates
from scipy.spatial.transform import Rotation
from Testing.io.outside_readers import mapped_by_itk, mapped_by_mrml, mrml_transform, save_mrml_transform

import MultiModalRegLib as mmr
from MultiModalRegLib import InputError
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.io.transforms.parts import Spline


def random_spline(handedness=1):
    rng = np.random.default_rng(0)
    axes = Rotation.random(random_state=1).as_matrix() * (9, 12, 15 * handedness)
    matrix = affine(Rotation.random(random_state=2).as_matrix() + rng.normal(0, 0.05, (3, 3)), (30, -20, 5))
    return mmr.DeformableTransform(matrix, rng.normal(0, 3, (6, 7, 8, 3)), affine(axes, (-40, 25, 100)))


def points_in(spline, margin_nodes):
    last = np.array(spline.coefficients.shape[2::-1]) - 1
    return map_points(spline.grid_to_ras, np.random.default_rng(3).uniform(margin_nodes, last - margin_nodes, (300, 3)))


def mapped_by_scipy(spline, points):
    kji = map_points(np.linalg.inv(spline.grid_to_ras), points).T[::-1]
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
    spline.save(path)
    everywhere = points_in(spline, -4)
    assert np.abs(reader(path, everywhere) - mapped_by_scipy(spline, everywhere)).max() < 1e-6


def test_a_zero_rim_is_added_only_once():
    padded = Spline(np.ones((6, 7, 8, 3)), np.eye(4)).with_zero_rim()
    assert padded.coefficients.shape == padded.with_zero_rim().coefficients.shape == (12, 13, 14, 3)


@pytest.mark.parametrize("through_slicer", [False, True])
@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_round_trip(tmp_path, suffix, through_slicer):
    spline, path = random_spline(), tmp_path / f"warp{suffix}"
    spline.save(path)
    if through_slicer:
        save_mrml_transform(mrml_transform(path), path)
    back = mmr.read_transform(path)
    assert back.coefficients.dtype == np.float32
    assert np.array_equal(back.coefficients, spline.coefficients)
    assert np.allclose(back.matrix, spline.matrix, atol=1e-9)
    assert np.allclose(back.grid_to_ras, spline.grid_to_ras, atol=1e-9)


@pytest.mark.parametrize("chain", ["S", "AS", "SR", "ARSR", "SA", "SAS"])
def test_reads_itk_chains(tmp_path, chain):
    parts = {
        "S": itk_spline(),
        "R": sitk.Euler3DTransform((5, 6, 7), 0.3, -0.2, 1.0, (4, 5, -6)),
        "A": sitk.AffineTransform((1.1, 0.1, 0, 0, 0.9, 0.2, 0, 0, 1), (1, 2, 3), (9, 8, 7)),
    }
    transform = sitk.CompositeTransform([parts[name] for name in chain]) if len(chain) > 1 else parts["S"]
    sitk.WriteTransform(transform, str(tmp_path / "t.h5"))
    points = np.random.default_rng(0).uniform(-15, 15, (100, 3))
    assert np.abs(mapped_by_itk(transform, points) - mmr.read_transform(tmp_path / "t.h5")(points)).max() < 1e-5


def test_a_linear_file_gives_a_matrix(tmp_path):
    sitk.WriteTransform(sitk.TranslationTransform(3, (1, 2, 3)), str(tmp_path / "t.h5"))
    assert np.array_equal(mmr.read_transform(tmp_path / "t.h5").matrix, affine(shift=(-1, -2, 3)))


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
    assert np.allclose(mmr.read_transform(path)(points), mapped_by_itk(path, points))


def test_names_what_it_cannot_represent(tmp_path):
    sitk.WriteTransform(itk_spline(order=2), str(tmp_path / "t.h5"))
    with pytest.raises(InputError, match=r"t\.h5.*order 2"):
        mmr.read_transform(tmp_path / "t.h5")


def test_reads_a_spline_that_slicer_inverted(tmp_path):
    spline = random_spline()
    spline.save(tmp_path / "t.h5")
    node = mrml_transform(tmp_path / "t.h5")
    node.Inverse()
    save_mrml_transform(node, tmp_path / "t.h5")
    points = points_in(spline, 1)
    assert np.abs(mmr.read_transform(tmp_path / "t.h5")(spline(points)) - points).max() < 1e-3


@pytest.mark.parametrize("suffix", [".h5", ".tfm"])
def test_truncated_files_are_refused_quietly(tmp_path, suffix, capfd):
    path = tmp_path / f"t{suffix}"
    random_spline().save(path)
    content = path.read_bytes()
    # Text that ends within the matrix's last number, or right after it, is a whole transform.
    whole = content.find(b"#Transform 2")
    for length in [*range(0, whole - 3, 7), *range(whole + 12, len(content) - 30, 997)]:
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match=path.name):
            mmr.read_transform(path)
    assert not capfd.readouterr().err


def test_matlab_files_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.h5"):
        random_spline().save(tmp_path / "t.mat")
