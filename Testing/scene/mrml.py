"""Making and measuring nodes by Slicer's own calls, so that no check rests on the code under test."""

import numpy as np
import slicer
from scipy.spatial.transform import Rotation
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform, vtkThinPlateSplineTransform

from MultiModalRegLib.geometry.matrices import about

POINTS = np.random.default_rng(0).uniform(-60, 60, (12, 3))


def motion(seed, degrees=25, shift_mm=30, pivot=(0, 0, 0)):
    axis, direction = (v / np.linalg.norm(v) for v in np.random.default_rng(seed).standard_normal((2, 3)))
    return about(pivot, Rotation.from_rotvec(np.radians(degrees) * axis).as_matrix(), shift_mm * direction)


def under(node, parent):
    node.SetAndObserveTransformNodeID(parent and parent.GetID())
    return node


def ijk_to_ras(node):
    matrix = vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def volume_node(scene, array, matrix, name="Volume", class_name="vtkMRMLScalarVolumeNode"):
    node = scene.AddNewNodeByClass(class_name, name)
    slicer.util.updateVolumeFromArray(node, array)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(matrix))
    node.CreateDefaultDisplayNodes()
    return node


def linear_node(scene, to_parent, parent=None):
    node = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(node, to_parent)
    return under(node, parent)


def nudge(node, matrix):
    """Edit a linear transform, as the sliders of the module Transforms do."""
    slicer.util.updateTransformMatrixFromArray(node, matrix @ slicer.util.arrayFromTransformMatrix(node))


def warp_node(scene, kind, seed=0, parent=None, centre=(0, 0, 0), peak_mm=8):
    """A smooth ``grid``, ``bspline`` or ``plate`` warp. Slicer stores the first two from the parent, the last to it."""
    random = np.random.default_rng(seed)
    node = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    if kind == "plate":
        warp, corners = vtkThinPlateSplineTransform(), centre + 200.0 * (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5)
        ends = [vtkPoints(), vtkPoints()]
        for points, places in zip(ends, (corners, corners + random.uniform(-peak_mm, peak_mm, (8, 3))), strict=True):
            points.SetData(numpy_to_vtk(places, deep=True))
        warp.SetBasisToR()
        warp.SetSourceLandmarks(ends[0])
        warp.SetTargetLandmarks(ends[1])
        node.SetAndObserveTransformToParent(warp)
        return under(node, parent)
    field = vtkImageData()
    field.SetDimensions(11, 11, 11)
    field.SetSpacing(120, 120, 120)
    field.SetOrigin(*np.subtract(centre, 600))
    field.GetPointData().SetScalars(numpy_to_vtk(random.uniform(-peak_mm, peak_mm, (11**3, 3)), deep=True))
    if kind == "grid":
        warp = slicer.vtkOrientedGridTransform()
        warp.SetInterpolationModeToCubic()
        warp.SetDisplacementGridData(field)
    else:
        warp = slicer.vtkOrientedBSplineTransform()
        warp.SetBorderModeToZero()
        warp.SetCoefficientData(field)
    node.SetAndObserveTransformFromParent(warp)
    return under(node, parent)


PARENTS = ("none", "fixed", "moving", "shared", "chains", "warped fixed", "warped moving", "shared warp")


def give_parents(scene, fixed, moving, kind, centre=(0, 0, 0)):
    """Put two volumes under one of the arrangements in ``PARENTS``."""
    first, second = (motion(seed, pivot=centre) for seed in (11, 12))
    if kind in ("fixed", "shared"):
        under(fixed, linear_node(scene, first))
    if kind == "moving":
        under(moving, linear_node(scene, second))
    if kind == "chains":
        root = linear_node(scene, motion(13, pivot=centre))
        under(fixed, linear_node(scene, first, root))
        under(moving, linear_node(scene, second, linear_node(scene, motion(14, pivot=centre), root)))
    if kind == "warped fixed":
        under(fixed, warp_node(scene, "bspline", 1, linear_node(scene, first), centre, 3))
    if kind == "warped moving":
        under(moving, linear_node(scene, second, warp_node(scene, "grid", 2, None, centre, 2)))
    if kind == "shared warp":
        under(fixed, warp_node(scene, "plate", 3, None, centre, 3))
    if kind.startswith("shared"):
        under(moving, fixed.GetParentTransformNode())


def mapped(points, source, target):
    """Points from under one transform node to under another. None is the world."""
    transform = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(source, target, transform)
    return np.array([transform.TransformDoublePoint(*point) for point in points])


def shown(node, points=POINTS):
    """Where points in a node's own coordinates are displayed."""
    return mapped(points, node.GetParentTransformNode(), None)


def resampled_by_slicer(session, volume, like):
    """The voxels of ``volume`` as displayed on the grid of ``like``, by Slicer's volumes logic."""
    scene, parent = session.scene, like.GetParentTransformNode()
    # That logic takes the wrong transform for a reference that has a parent, so hand it the two volumes' relation.
    relation = vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(parent, volume.GetParentTransformNode(), relation)
    holder = scene.AddNewNodeByClass("vtkMRMLTransformNode")
    holder.SetAndObserveTransformFromParent(relation)
    twins = [scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode") for _ in range(2)]
    for twin, node in zip(twins, (volume, like), strict=True):
        twin.CopyOrientation(node)
        twin.SetAndObserveImageData(node.GetImageData())
    output = session.logics["Volumes"].ResampleVolumeToReferenceVolume(under(twins[0], holder), twins[1])
    voxels = slicer.util.arrayFromVolume(output).copy()
    for node in (output, *twins, holder):
        scene.RemoveNode(node)
    return voxels


def resampling_difference(session, ours, volume, like):
    """The mean difference between our voxels and Slicer's, as a share of their range, where Slicer's has content."""
    from scipy.ndimage import binary_erosion

    theirs = resampled_by_slicer(session, volume, like)
    inside = binary_erosion(theirs != 0)
    assert inside.sum() > 1000
    return np.abs(ours[inside].astype(float) - theirs[inside]).mean() / np.ptp(theirs[inside].astype(float))


def read_back(scene, node, path):
    """A transform node as SimpleITK reads Slicer's file of it: a function of RAS points."""
    import SimpleITK

    storage = scene.AddNewNodeByClass("vtkMRMLTransformStorageNode")
    storage.SetFileName(str(path))
    assert storage.WriteData(node)
    lps, read = np.array([-1, -1, 1]), SimpleITK.ReadTransform(str(path))
    return lambda points: lps * [read.TransformPoint((lps * point).tolist()) for point in points]


def point_list(scene, points, labels=None):
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode")
    for n, point in enumerate(points):
        node.AddControlPoint(*point, labels[n] if labels else "")
    return node


def box_node(scene, centre, size):
    node = scene.AddNewNodeByClass("vtkMRMLMarkupsROINode", "Box")
    node.SetCenter(*centre)
    node.SetSize(*size)
    return node


def segmentation_node(session, labels, matrix):
    """One segment for each label, named "Part 1" and so on."""
    scene = session.scene
    label_map = volume_node(scene, labels.astype(np.uint8), matrix, class_name="vtkMRMLLabelMapVolumeNode")
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode", "Parts")
    assert session.logics["Segmentations"].ImportLabelmapToSegmentationNode(label_map, node)
    scene.RemoveNode(label_map)
    for n in range(node.GetSegmentation().GetNumberOfSegments()):
        node.GetSegmentation().GetNthSegment(n).SetName(f"Part {n + 1}")
    return node


def sequence_of(scene, volumes):
    """A sequence of (array, matrix) frames, its browser, and the volume node that shows it."""
    sequence = scene.AddNewNodeByClass("vtkMRMLSequenceNode", "Dynamic")
    for n, (array, matrix) in enumerate(volumes):
        frame = slicer.vtkMRMLScalarVolumeNode()
        slicer.util.updateVolumeFromArray(frame, array)
        frame.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(matrix))
        sequence.SetDataNodeAtValue(frame, str(10 * n))
    browser = scene.AddNewNodeByClass("vtkMRMLSequenceBrowserNode")
    browser.SetAndObserveMasterSequenceNodeID(sequence.GetID())
    return sequence, browser, browser.GetProxyNode(sequence)


def state(scene):
    """Every node with its parent. Slicer adds the subject hierarchy whenever it first needs it."""
    return {
        node.GetID(): node.GetTransformNodeID() if node.IsA("vtkMRMLTransformableNode") else None
        for node in scene.GetNodes()
        if not node.IsA("vtkMRMLSubjectHierarchyNode")
    }
