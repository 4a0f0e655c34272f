import numpy as np
import pytest
import slicer
from Testing.scene import mrml
from vtkmodules.vtkFiltersSources import vtkSphereSource

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.scene import Mask

LABELS = np.zeros((20, 20, 20), np.uint8)
LABELS[4:10, 6:14, 2:12] = 1
LABELS[12:16, 6:14, 2:12] = 2


def marked(mask, volume):
    return mmr.resample(mask, None, volume, interpolation="labels").array != 0


@pytest.fixture
def region(session, scene):
    """Makes a mask that covers label 1 of a twin."""

    def make(kind, volume):
        matrix = mrml.ijk_to_ras(volume)
        if kind == "segment":
            return Mask(mrml.segmentation_node(session, LABELS, matrix), "Part 1")
        if kind == "labels":
            return Mask(mrml.volume_node(scene, (LABELS == 1) * np.uint8(5), matrix, "L", "vtkMRMLLabelMapVolumeNode"))
        box = mrml.under(mrml.box_node(scene, (6.5, 9.5, 6.5), (10, 8, 6)), mrml.linear_node(scene, matrix))
        box.HardenTransform()
        return Mask(box)

    return make


@pytest.mark.parametrize("kind", ["segment", "labels", "box"])
@pytest.mark.parametrize("exclude", [False, True])
def test_masks_mark_the_same_voxels_under_parents(logic, scene, twin, oracle, region, kind, exclude):
    fixed, moving = twin(2), twin(1)
    mrml.give_parents(scene, fixed, moving, "chains")
    masks = [region(kind, volume) for volume in (fixed, moving)]
    for mask, volume in zip(masks, (fixed, moving), strict=True):
        mrml.under(mask.node, volume.GetParentTransformNode())
    masks = [Mask(mask.node, mask.segment, exclude=exclude) for mask in masks]
    # The mask stays behind in the first two runs, and goes along in the last two.
    for followers in ([], [], [masks[1].node], [masks[1].node]):
        logic.register(fixed, moving, fixed_mask=masks[0], moving_mask=masks[1], followers=followers)
        call = oracle.calls[-1]
        assert np.array_equal(marked(call.fixed_mask, call.fixed), (LABELS == 1) != exclude)
        assert np.array_equal(marked(call.moving_mask, call.moving), (LABELS == 1) != exclude)


def test_mask_drawn_on_the_aligned_volume(logic, twin, oracle, region):
    fixed, moving = twin(), twin(1)
    logic.register(fixed, moving, moving_mask=region("box", moving))
    drawn = region("box", fixed)
    for _ in range(2):
        logic.register(fixed, moving, moving_mask=drawn)
        assert np.array_equal(marked(oracle.calls[-1].moving_mask, oracle.calls[-1].moving), LABELS == 1)


def test_mask_under_a_warp(logic, scene, twin, oracle, region):
    fixed = mrml.under(twin(), mrml.warp_node(scene, "grid"))
    logic.register(fixed, twin(1), fixed_mask=mrml.under(region("labels", fixed).node, fixed.GetParentTransformNode()))
    call = oracle.calls[0]
    world = map_points(call.fixed.ijk_to_ras, np.argwhere(marked(call.fixed_mask, call.fixed))[:, ::-1])
    own = map_points(np.linalg.inv(mrml.ijk_to_ras(fixed)), mrml.mapped(world, None, fixed.GetParentTransformNode()))
    assert (LABELS[tuple(np.rint(own).astype(int).T[::-1])] == 1).all()
    assert len(own) == pytest.approx((LABELS == 1).sum(), rel=0.15)


def test_bare_segmentation_means_all_segments_and_inside_out_box_excludes(logic, twin, oracle, region):
    fixed, moving = twin(), twin(1)
    box = region("box", moving).node
    box.SetInsideOut(True)
    logic.register(fixed, moving, fixed_mask=region("segment", fixed).node, moving_mask=box)
    call = oracle.calls[0]
    assert np.array_equal(marked(call.fixed_mask, call.fixed), LABELS > 0)
    assert np.array_equal(marked(call.moving_mask, call.moving), LABELS != 1)


def test_several_segments_by_name_in_any_case(session, logic, twin, oracle):
    fixed, labels = twin(), LABELS + 3 * (np.indices(LABELS.shape)[0] == 0)
    parts = mrml.segmentation_node(session, labels, mrml.ijk_to_ras(fixed))
    logic.register(fixed, twin(1), fixed_mask=Mask(parts, ["part 1", "Part 3"]))
    assert np.array_equal(marked(oracle.calls[0].fixed_mask, oracle.calls[0].fixed), labels % 2 == 1)


def test_surface_segment_is_converted_without_changing_it(logic, scene, twin, oracle):
    sphere = vtkSphereSource(radius=30, theta_resolution=40, phi_resolution=40)
    sphere.Update()
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetSourceRepresentationToClosedSurface()
    node.AddSegmentFromClosedSurfaceRepresentation(sphere.GetOutput(), "Ball")
    fixed = twin()
    node.SetReferenceImageGeometryParameterFromVolumeNode(fixed)
    logic.register(fixed, twin(1), fixed_mask=Mask(node, "Ball"))
    assert marked(oracle.calls[0].fixed_mask, oracle.calls[0].fixed).sum() * 6**3 == pytest.approx(113_000, rel=0.1)
    assert not node.GetSegmentation().ContainsRepresentation("Binary labelmap")


@pytest.mark.parametrize("exclude", [False, True])
def test_the_engine_aligns_with_a_box(logic, scene, pair, nodes, exclude):
    box = mrml.box_node(scene, (0, 0, -150 if exclude else 60), (400, 300, 240))
    assert pair.error_mm(logic.register(*nodes, fixed_mask=Mask(box, exclude=exclude)).result.transform) < 3


def test_bad_masks_get_a_plain_message(logic, scene, twin, region):
    fixed, moving = twin(), twin(1)
    parts, twice, blank = region("segment", fixed).node, region("segment", fixed).node, region("segment", fixed).node
    twice.GetSegmentation().GetNthSegment(1).SetName("Part 1")
    blank.GetSegmentation().AddEmptySegment("blank", "Blank")
    far = mrml.box_node(scene, (900, 0, 0), (10, 10, 10))
    cases = {
        "no segments called 'Liver'. Choose one of Part 1": Mask(parts, "Liver"),
        "2 segments called": Mask(twice, "Part 1"),
        "has no segments": scene.AddNewNodeByClass("vtkMRMLSegmentationNode"),
        '"Parts" is empty': Mask(blank, "Blank"),
        '"Box" is empty': mrml.box_node(scene, (0, 0, 0), (0, 0, 0)),
        '"Volume" is empty': mrml.volume_node(scene, 0 * LABELS, np.eye(4)),
        "is no segmentation": Mask(far, "Part 1"),
        "lies outside the fixed volume": far,
        "lies outside its volume": Mask(far, exclude=True),
        "must be a segmentation, label map or ROI node": mrml.point_list(scene, mrml.POINTS),
    }
    for message, mask in cases.items():
        with pytest.raises(mmr.InputError, match=message):
            logic.register(fixed, moving, fixed_mask=mask)


def test_a_carried_segmentation_file_keeps_its_segments(session, scene, tmp_path):
    node, storage = mrml.segmentation_node(session, LABELS, np.eye(4)), slicer.vtkMRMLSegmentationStorageNode()
    node.GetSegmentation().GetNthSegment(1).SetName("Tumeur é")
    node.GetSegmentation().GetNthSegment(1).SetColor(0.25, 0.5, 1)
    scene.AddNode(storage).SetFileName(str(tmp_path / "in.seg.nrrd"))
    assert storage.WriteData(node)
    grid = mmr.Volume(np.zeros((60, 60, 60)), affine(np.eye(3) / 2, (-5.25,) * 3))
    carried = mmr.resample(
        mmr.read_volume(tmp_path / "in.seg.nrrd"), affine(shift=(1, 2, 3)), grid, interpolation="labels"
    )
    mmr.write_volume(carried, tmp_path / "out.seg.nrrd")
    back = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    storage.SetFileName(str(tmp_path / "out.seg.nrrd"))
    assert storage.ReadData(back)
    segments = back.GetSegmentation()
    assert [segments.GetNthSegment(n).GetName() for n in range(2)] == ["Part 1", "Tumeur é"]
    assert segments.GetNthSegment(1).GetColor() == (0.25, 0.5, 1)
    voxels = slicer.util.arrayFromSegmentInternalBinaryLabelmap(back, segments.GetNthSegmentID(1))
    assert np.count_nonzero(voxels == 2) == 8 * np.count_nonzero(LABELS == 2)


@pytest.mark.parametrize("exclude", [False, True])
@pytest.mark.parametrize("shift_voxels", [0, 2])
def test_a_label_map_that_lies_apart_from_its_scan_is_in_doubt(logic, scene, twin, oracle, exclude, shift_voxels):
    fixed = twin()
    matrix = mrml.ijk_to_ras(fixed) @ affine(shift=(shift_voxels, 0, 0))
    node = mrml.volume_node(scene, LABELS, matrix, "L", "vtkMRMLLabelMapVolumeNode")
    logic.register(fixed, twin(1), fixed_mask=Mask(node, exclude=exclude))
    doubts = oracle.calls[0].fixed_mask.doubts
    assert ["apart from it" in doubt for doubt in doubts] == ([True] if shift_voxels else [])
