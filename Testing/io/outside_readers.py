"""How SimpleITK and Slicer's MRML understand our files."""

import numpy as np
import SimpleITK as sitk

FLIP = np.array([-1.0, -1.0, 1.0])


def mapped_by_itk(transform, points_ras):
    if not isinstance(transform, sitk.Transform):
        transform = sitk.ReadTransform(str(transform))
    return np.array([transform.TransformPoint((point * FLIP).tolist()) for point in points_ras]) * FLIP


def mrml_transform(path):
    import slicer

    node, storage = slicer.vtkMRMLTransformNode(), slicer.vtkMRMLTransformStorageNode()
    storage.SetFileName(str(path))
    assert storage.ReadData(node)
    return node


def save_mrml_transform(node, path):
    import slicer

    storage = slicer.vtkMRMLTransformStorageNode()
    storage.SetFileName(str(path))
    assert storage.WriteData(node)


def mapped_by_mrml(path, points_ras):
    node = mrml_transform(path)
    return np.array([node.GetTransformFromParent().TransformDoublePoint(*point) for point in points_ras])


def mrml_volume(path):
    """The voxels and the matrix that Slicer shows for a file."""
    import slicer
    import vtk
    from vtk.util.numpy_support import vtk_to_numpy

    node, storage = slicer.vtkMRMLScalarVolumeNode(), slicer.vtkMRMLVolumeArchetypeStorageNode()
    storage.SetFileName(str(path))
    storage.SetSingleFile(True)
    assert storage.ReadData(node)
    matrix, image = vtk.vtkMatrix4x4(), node.GetImageData()
    node.GetIJKToRASMatrix(matrix)
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1]).copy()
    return voxels, np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def itk_ijk_to_ras(image):
    matrix = np.eye(4)
    matrix[:3, :3] = FLIP[:, None] * np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    matrix[:3, 3] = FLIP * image.GetOrigin()
    return matrix
