import numpy as np
import pytest
import slicer
from Testing.scene import mrml
from vtkmodules.util.numpy_support import vtk_to_numpy

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.scene.mappings import VtkWarp, between, to_vtk, vtk_matrix

CLOSE_MM = 0.01


def deformation(seed=0, mirrored=False):
    """Up to about 10 mm, on an oblique lattice with three spacings, followed by a turn and a stretch."""
    spacing = np.array([-40 if mirrored else 40, 45, 50])
    lattice = mrml.motion(seed + 1, shift_mm=5) @ affine(np.diag(spacing), -spacing * [4, 3.5, 3])
    coefficients = np.random.default_rng(seed).uniform(-14, 14, (7, 8, 9, 3))
    return mmr.DeformableTransform(mrml.motion(seed, 10, 8) @ np.diag([1.05, 1, 0.97, 1]), coefficients, lattice)


@pytest.fixture
def bent(oracle):
    oracle.changes["transform"] = deformation()
    return oracle.changes["transform"]


@pytest.mark.parametrize("mirrored", [False, True])
def test_node_and_its_file_are_the_engines_transform_also_beyond_the_lattice(logic, scene, tmp_path, mirrored):
    transform, points = deformation(mirrored=mirrored), np.random.default_rng(0).uniform(-350, 350, (300, 3))
    node = logic.add_transform(transform, "Bent")
    assert np.allclose(mrml.mapped(points, None, node), transform(points), atol=1e-4)
    assert np.allclose(mrml.read_back(scene, node, tmp_path / "t.h5")(points), transform(points), atol=1e-4)
    assert np.allclose(mmr.read_transform(tmp_path / "t.h5")(points), transform(points), atol=1e-4)
    node.Inverse()
    assert np.allclose(mrml.mapped(transform(points), None, node), points, atol=CLOSE_MM)


def test_fitted_inverse_is_readable_elsewhere(logic, scene, tmp_path):
    transform = deformation()
    inverse, there = transform.inverse(), transform(mrml.POINTS)
    back = mrml.read_back(scene, logic.add_transform(inverse, "Back"), tmp_path / "t.h5")(there)
    assert np.allclose(back, inverse.fitted(there), atol=1e-4)
    assert np.linalg.norm(back - mrml.POINTS, axis=1).max() <= inverse.residual_mm


@pytest.mark.parametrize("parents", ["none", "chains", "warped fixed", "warped moving"])
def test_slicer_shows_what_the_engine_found(session, logic, scene, twin, bent, parents, tmp_path):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, parents)
    start = mrml.shown(moving)
    done = logic.register(fixed, moving, model="deformable", resample=True, jacobian=True)
    ours = slicer.util.arrayFromVolume(done.resampled_node).copy()

    values, ijk = slicer.util.arrayFromVolume(done.jacobian_node), np.array([[3, 9, 15], [12, 5, 7]])
    world = mrml.shown(done.jacobian_node, map_points(mrml.ijk_to_ras(done.jacobian_node), ijk))
    slopes = bent(world[:, None] + 0.5 * np.eye(3)) - bent(world[:, None] - 0.5 * np.eye(3))
    assert np.allclose(values[tuple(ijk.T[::-1])], np.linalg.det(slopes), atol=1e-3)

    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    fixed, moving = scene.GetFirstNodeByName("Twin None"), scene.GetFirstNodeByName("Twin 1")
    assert np.allclose(bent(mrml.shown(moving)), start, atol=CLOSE_MM)
    assert mrml.resampling_difference(session, ours, moving, fixed) < 1e-3


@pytest.mark.parametrize(
    ("change", "recognised"),
    [
        (lambda spline: None, True),
        (lambda spline: spline.SetDisplacementScale(0.5), True),
        (lambda spline: spline.SetGridDirectionMatrix(None), True),
        (lambda spline: spline.SetBulkTransformMatrix(vtk_matrix(np.eye(4))), True),
        (lambda spline: spline.SetBulkTransformMatrix(vtk_matrix(mrml.motion(5))), False),
        (lambda spline: spline.SetGridDirectionMatrix(vtk_matrix(affine(np.triu(np.ones((3, 3)))))), True),
        (lambda spline: spline.SetBorderModeToEdge(), False),
        (lambda spline: spline.Inverse(), True),
    ],
)
def test_the_engine_takes_over_only_the_warps_that_it_maps_as_vtk_does(change, recognised):
    chain = to_vtk(deformation())
    spline = chain.GetConcatenatedTransform(0)
    vtk_to_numpy(spline.GetCoefficientData().GetPointData().GetScalars())[:] += 1
    change(spline)
    warp, points = VtkWarp(spline), np.random.default_rng(0).uniform(-450, 450, (500, 3))
    assert (warp.equivalent is not None) == recognised
    expected = [spline.TransformDoublePoint(*point) for point in map_points(mrml.motion(7), points)]
    assert np.allclose((warp @ mrml.motion(7))(points), expected, atol=CLOSE_MM)


@pytest.mark.parametrize("kind", ["grid", "bspline", "plate"])
def test_slicers_warps_run_on_the_device_and_return_to_a_node(logic, scene, kind):
    node = mrml.warp_node(scene, kind)
    points = np.random.default_rng(0).uniform(-700, 700, (200, 3))
    for source, target in ((node, None), (None, node)):
        ours, theirs = between(source, target).equivalent, mrml.mapped(points, source, target)
        assert np.allclose(ours(points), theirs, atol=CLOSE_MM)
        if kind != "bspline":
            assert np.allclose(mrml.mapped(points, None, logic.add_transform(ours, "Again")), theirs, atol=CLOSE_MM)


def test_a_volume_under_a_deformation_is_resampled_as_slicer_does(session, logic, scene, twin, bent):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, "chains")
    logic.register(fixed, moving, model="deformable")
    ours = slicer.util.arrayFromVolume(logic.resample(moving, fixed))
    assert mrml.resampling_difference(session, ours, moving, fixed) < 1e-3


def test_file_under_linear_parents_maps_the_volumes_own_coordinates(logic, scene, twin, bent, tmp_path):
    fixed, moving = twin(), twin(1)
    mrml.give_parents(scene, fixed, moving, "chains")
    expected = mrml.mapped(bent(mrml.shown(fixed)), None, moving.GetParentTransformNode())
    node = logic.register(fixed, moving).transform_node
    assert np.allclose(mrml.read_back(scene, node, tmp_path / "t.h5")(mrml.POINTS), expected, atol=1e-4)
    assert np.allclose(mmr.read_transform(tmp_path / "t.h5")(mrml.POINTS), expected, atol=1e-3)


def test_hardening(session, logic, scene, twin, bent):
    fixed, moving, points = twin(), twin(), mrml.point_list(scene, bent(mrml.POINTS))
    done = logic.register(fixed, moving, followers=[points], resample=True)
    for node in (moving, points):
        assert node.HardenTransform() and node.GetParentTransformNode() is None
    assert np.allclose(slicer.util.arrayFromMarkupsControlPoints(points), mrml.POINTS, atol=CLOSE_MM)
    ours, hardened = (
        slicer.util.arrayFromVolume(node) for node in (done.resampled_node, logic.resample(moving, fixed))
    )
    assert np.abs(ours - hardened)[6:14, 6:14, 6:14].mean() < 0.002 * ours.max()


def test_real_run_with_a_rigidity_mask(logic, scene, pair):
    field = deformation(3)
    warp = mmr.DeformableTransform(pair.truth.matrix, field.coefficients, field.grid_to_ras)
    moving_volume = mmr.resample(pair.moving, warp, pair.fixed)
    fixed, moving = (mrml.volume_node(scene, each.array, each.ijk_to_ras) for each in (pair.fixed, moving_volume))
    box, inside = mrml.box_node(scene, (0, 0, 0), (60, 60, 60)), mrml.POINTS / 2.2

    def strain(done):
        mapped = mrml.mapped(inside, None, done.transform_node)
        assert np.allclose(mapped, done.result.transform(inside), atol=1e-4)
        lengths = [np.linalg.norm(np.diff(points, axis=0), axis=1) for points in (mapped, inside)]
        return np.abs(lengths[0] / lengths[1] - 1).max()

    free = strain(logic.register(fixed, moving, model="deformable"))
    assert strain(logic.register(fixed, moving, model="deformable", rigidity_mask=box)) < 0.01 < free


def test_deformable_sequence_with_a_failed_frame_survives_saving(session, logic, scene, pair, tmp_path):
    array, matrix = pair.moving.array, pair.moving.ijk_to_ras
    _, _, shown = mrml.sequence_of(scene, [(each, matrix) for each in (array, np.roll(array, 1, axis=0), 0 * array)])
    found = logic.register_sequence(shown, shown, model="deformable").correction.transforms
    session.save(tmp_path / "scene.mrb")
    session.load(tmp_path / "scene.mrb")
    browser = scene.GetFirstNodeByClass("vtkMRMLSequenceBrowserNode")
    shown, points = browser.GetProxyNode(browser.GetMasterSequenceNode()), pair.truth(pair.points)
    assert not isinstance(found[1], mmr.LinearTransform) and np.linalg.norm(found[2](points) - points, axis=1).min() > 5
    for number, transform in enumerate(found):
        browser.SetSelectedItemNumber(number)
        assert np.allclose(mrml.shown(shown, transform(points)), points, atol=CLOSE_MM)
