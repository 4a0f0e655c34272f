"""Registration objects read back, and ones laid out as other systems write them."""

import copy

import numpy as np
import pydicom
import pytest
from Testing.compute.fixtures import deformation
from Testing.io import scanner
from Testing.io.outside_readers import FLIP
from Testing.io.test_dicom_output import AFFINE, RIGID, read

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import map_points


@pytest.fixture
def scans(tmp_path):
    return {role: read(tmp_path / role) for role in ("fixed", "moving")}


@pytest.fixture
def points(scans):
    return map_points(scans["fixed"].ijk_to_ras, np.random.default_rng(0).uniform(0, 5, (50, 3)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "REG0001"


def written(transform, path, scans):
    mmr.write_dicom_registration(transform, path, **scans)
    return pydicom.dcmread(path)


def matrix_item(matrix):
    return scanner.tags(FrameOfReferenceTransformationMatrix=scanner.numbers(matrix))


@pytest.mark.parametrize("transform", [AFFINE, deformation(reach_mm=5, step_mm=20)], ids=["rigid", "deformable"])
def test_the_scans_choose_the_direction(path, scans, points, transform):
    written(transform, path, scans)
    fixed, moving = scans.values()
    for given in ({}, scans, {"fixed": fixed}, {"moving": moving}):
        assert np.allclose(mmr.read_transform(path, **given)(points), transform(points), atol=0.01)
    for given in ({"fixed": moving, "moving": fixed}, {"fixed": moving}, {"moving": fixed}):
        assert np.allclose(mmr.read_transform(path, **given)(transform(points)), points, atol=0.01)


def test_two_series_in_one_frame_are_told_apart_by_their_images(tmp_path, path, points):
    fixed, moving = (read(tmp_path / name, FrameOfReferenceUID="1.2.3") for name in "ab")
    written(RIGID, path, {"fixed": fixed, "moving": moving})
    assert np.allclose(mmr.read_transform(path).matrix, RIGID.matrix)
    assert np.allclose(mmr.read_transform(path, fixed=moving, moving=fixed).matrix, RIGID.inverse().matrix)


def test_an_object_for_other_scans_is_refused(tmp_path, path, scans):
    written(RIGID, path, scans)
    with pytest.raises(mmr.InputError, match="other scans"):
        mmr.read_transform(path, fixed=scans["fixed"], moving=read(tmp_path / "other"))
    with pytest.raises(mmr.InputError, match="does not lead"):
        mmr.read_transform(path, fixed=scans["fixed"], moving=scans["fixed"])
    with pytest.raises(mmr.InputError, match="CT Image Storage"):
        mmr.read_transform(tmp_path / "fixed/IM0")


def test_several_matrices_in_any_order_of_items(path, scans, points):
    dataset = written(RIGID, path, scans)
    dataset.RegistrationSequence[1].MatrixRegistrationSequence[0].MatrixSequence = [
        matrix_item(each.matrix) for each in (RIGID, AFFINE)
    ]
    for items in (dataset.RegistrationSequence[::-1], dataset.RegistrationSequence[1:]):
        dataset.RegistrationSequence = items
        dataset.save_as(path)
        assert np.allclose(mmr.read_transform(path)(AFFINE(RIGID(points * FLIP)) * FLIP), points, atol=1e-5)


def test_three_frames_need_their_scans(tmp_path, path, scans, points):
    third = read(tmp_path / "third")
    other = written(AFFINE, path, {"fixed": scans["fixed"], "moving": third}).RegistrationSequence[1]
    dataset = written(RIGID, path, scans)
    dataset.RegistrationSequence.append(copy.deepcopy(other))
    dataset.save_as(path)
    with pytest.raises(mmr.InputError, match="3 frames"):
        mmr.read_transform(path)
    assert np.allclose(mmr.read_transform(path, moving=third)(points), AFFINE(points))
    assert np.allclose(mmr.read_transform(path, fixed=scans["moving"], moving=third)(RIGID(points)), AFFINE(points))


def test_matrices_around_a_field_with_unknown_vectors(path, scans, points):
    """As in PS3.3 C.20.3.1.1."""
    dataset = written(deformation(), path, scans)
    entry = dataset.DeformableRegistrationSequence[1]
    entry.PreDeformationMatrixRegistrationSequence = [matrix_item(AFFINE.matrix)]
    entry.PostDeformationMatrixRegistrationSequence = [matrix_item(RIGID.matrix)]
    (grid,) = entry.DeformableRegistrationGridSequence
    vectors = np.tile(np.array([1, 2, 3], "<f4"), (len(grid.VectorGridData) // 12, 1))
    vectors[::3] = np.nan
    grid.VectorGridData = vectors.tobytes()
    dataset.save_as(path)
    assert np.allclose(
        mmr.read_transform(path)(points), RIGID(np.add(AFFINE(points * FLIP), [1, 2, 3])) * FLIP, atol=1e-4
    )


@pytest.mark.parametrize("transform", [RIGID, deformation()], ids=["rigid", "deformable"])
def test_truncated_objects_are_refused(path, scans, points, transform):
    written(transform, path, scans)
    content, whole = path.read_bytes(), mmr.read_transform(path)(points)
    refused = 0
    for length in np.linspace(0, len(content) - 1, 40).astype(int):
        path.write_bytes(content[:length])
        try:
            assert np.array_equal(mmr.read_transform(path)(points), whole)
        except mmr.InputError:
            refused += 1
    assert refused >= 38


def test_an_oversized_grid_is_refused(path, scans):
    dataset = written(deformation(), path, scans)
    dataset.DeformableRegistrationSequence[1].DeformableRegistrationGridSequence[0].GridDimensions = [4000] * 3
    dataset.save_as(path)
    with pytest.raises(mmr.InputError, match="limit"):
        mmr.read_transform(path)
