"""The engine's transforms as VTK's, and back. What comes out of the scene is a copy, which any thread may use."""

from functools import cached_property
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import (
    VTK_CUBIC_INTERPOLATION,
    VTK_DOUBLE,
    VTK_LINEAR_INTERPOLATION,
    vtkCollection,
    vtkPoints,
)
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform, vtkThinPlateSplineTransform, vtkTransform

from ..errors import InputError
from ..geometry.matrices import affine, checked_matrix
from ..geometry.volume import Volume
from ..io.transforms.parts import Displacements, Inverted, Part, Plate, Spline
from ..transforms.base import Transform
from ..transforms.chain import chained
from ..transforms.files import transform_of
from ..transforms.linear import LinearTransform, as_transform
from ..transforms.warps import Warp
from .nodes import Node, ancestors, quoted


class VtkWarp(Transform):
    """One of VTK's non-linear transforms. It maps points as VTK does, and voxels on the device where it can."""

    def __init__(self, warp: Any) -> None:
        self.vtk = warp

    @cached_property
    def equivalent(self) -> Transform | None:
        """The engine's transform that is exactly this one, if there is one."""
        self.vtk.Update()
        try:
            part = _part_of(self.vtk)
            if part is None:
                return None
            return transform_of(Inverted(part) if self.vtk.GetInverseFlag() else part)
        except InputError:  # A flat lattice, or too few landmarks.
            return None

    @property
    def domain(self) -> Volume | None:
        return self.equivalent.domain if self.equivalent else None

    def warp(self) -> Warp | None:
        return self.equivalent.warp() if self.equivalent else None

    def parts(self, like: Volume | None = None) -> list[Part]:
        return self.equivalent.parts(like) if self.equivalent else super().parts(like)

    def _map(self, points: np.ndarray) -> np.ndarray:
        mapped = _vtk_points(points[:0])
        self.vtk.TransformPoints(_vtk_points(points), mapped)
        return vtk_to_numpy(mapped.GetData()).copy()

    def inverse(self) -> "VtkWarp":
        return VtkWarp(self.vtk.GetInverse())


def between(source: Node, target: Node) -> Transform:
    """From the coordinates under one transform node to those under another, as they are now. None is the world."""
    up, down = ([] if node is None else [node, *ancestors(node)] for node in (source, target))
    # What both share cancels, and a warp is not inverted for nothing.
    steps = [to_parent(node) for node in up if node not in down]
    return chained(steps + [to_parent(node).inverse() for node in down[::-1] if node not in up])


def node_of(transform: Transform | np.ndarray, linear_class: bool = True) -> Node:
    """A new transform node, in no scene yet, whose FromParent direction is the transform."""
    given = as_transform(transform)
    linear = linear_class and isinstance(given, LinearTransform)
    node = slicer.vtkMRMLLinearTransformNode() if linear else slicer.vtkMRMLTransformNode()
    set_from_parent(node, given)
    return node


def set_from_parent(node: Node, transform: Transform) -> None:
    if isinstance(transform, LinearTransform):
        if not node.IsLinear():  # Slicer refuses to put a matrix in the place of a deformation.
            node.SetAndObserveTransformFromParent(vtkTransform())
        node.SetMatrixTransformFromParent(vtk_matrix(transform.matrix))
    else:
        node.SetAndObserveTransformFromParent(to_vtk(transform))


def to_vtk(transform: Transform) -> Any:
    """A VTK transform that shares nothing with the given one."""
    chain = vtkGeneralTransform()
    chain.PostMultiply()
    for step in transform.steps:
        for part in [_copied(step.vtk)] if isinstance(step, VtkWarp) else map(_vtk_part, step.slicer_parts()):
            chain.Concatenate(part)
    return chain


def vtk_matrix(matrix: np.ndarray) -> Any:
    result = vtkMatrix4x4()
    result.DeepCopy(matrix.ravel().tolist())
    return result


def array_of(matrix: Any) -> np.ndarray:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def to_parent(node: Node) -> Transform:
    parts: Any = vtkCollection()
    if (transform := node.GetTransformToParent()) is not None:
        slicer.vtkMRMLTransformNode.FlattenGeneralTransform(parts, transform)
    return chained(
        checked_matrix(array_of(part.GetMatrix()), f"The transform {quoted(node)}")
        if part.IsA("vtkHomogeneousTransform")
        else VtkWarp(_copied(part))
        for part in map(parts.GetItemAsObject, range(parts.GetNumberOfItems()))
    )


def _copied(warp: Any) -> Any:
    warp.Update()  # An inverse takes its content from its original only now.
    copy = warp.MakeTransform()
    slicer.vtkMRMLTransformNode.DeepCopyTransform(copy, warp)
    copy.Update()
    return copy


def _part_of(warp: Any) -> Spline | Displacements | Plate | None:
    """The forward direction of a warp as plain data."""
    if warp.IsA("vtkOrientedBSplineTransform"):
        lattice, bulk = warp.GetCoefficientData(), warp.GetBulkTransformMatrix()
        if lattice is not None and warp.GetBorderModeAsString() == "Zero" and (bulk is None or bulk.IsIdentity()):
            return Spline(*_vectors_of(warp, lattice))
    elif warp.IsA("vtkOrientedGridTransform"):
        lattice, mode = warp.GetDisplacementGrid(), warp.GetInterpolationModeAsString()
        if lattice is not None and mode in ("Linear", "Cubic") and not warp.GetDisplacementShift():
            return Displacements(*_vectors_of(warp, lattice), cubic=mode == "Cubic", repeats_edge=True)
    elif warp.IsA("vtkThinPlateSplineTransform") and warp.GetBasisAsString() == "R":
        ends = warp.GetSourceLandmarks(), warp.GetTargetLandmarks()
        if None not in ends:
            return Plate(*(vtk_to_numpy(points.GetData()) for points in ends))
    return None


def _vectors_of(warp: Any, lattice: Any) -> tuple[np.ndarray, np.ndarray]:
    vectors = vtk_to_numpy(lattice.GetPointData().GetScalars()).reshape(*lattice.GetDimensions()[::-1], -1)
    directions = warp.GetGridDirectionMatrix()
    axes = (np.eye(3) if directions is None else array_of(directions)[:3, :3]) * lattice.GetSpacing()
    ijk_to_ras = affine(axes, lattice.GetOrigin()) @ affine(shift=lattice.GetExtent()[::2])
    return np.multiply(vectors, warp.GetDisplacementScale(), dtype=np.float32), ijk_to_ras


def _vtk_part(part: Part) -> Any:
    result: Any
    if isinstance(part, Inverted):
        result = _vtk_part(part.part)
        result.Inverse()
    elif isinstance(part, Spline):
        result = slicer.vtkOrientedBSplineTransform()
        result.SetBorderModeToZero()
        result.SetCoefficientData(_lattice(result, part.coefficients, part.ijk_to_ras))
    elif isinstance(part, Displacements):
        result = slicer.vtkOrientedGridTransform()
        result.SetInterpolationMode(VTK_CUBIC_INTERPOLATION if part.cubic else VTK_LINEAR_INTERPOLATION)
        result.SetDisplacementGridData(_lattice(result, part.vectors, part.ijk_to_ras))
    elif isinstance(part, Plate):
        result = vtkThinPlateSplineTransform()
        result.SetBasisToR()
        result.SetSourceLandmarks(_vtk_points(part.sources))
        result.SetTargetLandmarks(_vtk_points(part.targets))
    else:
        result = vtkTransform()
        result.SetMatrix(vtk_matrix(part))
    return result


def _lattice(warp: Any, vectors: np.ndarray, ijk_to_ras: np.ndarray) -> Any:
    """An image of the vectors. Its directions go to ``warp``, since VTK's warps ignore an image's own."""
    spacing_mm = np.linalg.norm(ijk_to_ras[:3, :3], axis=0)
    warp.SetGridDirectionMatrix(vtk_matrix(affine(ijk_to_ras[:3, :3] / spacing_mm)))
    lattice = vtkImageData()
    lattice.SetDimensions(*vectors.shape[2::-1])
    lattice.SetSpacing(*spacing_mm)
    lattice.SetOrigin(*ijk_to_ras[:3, 3])
    # In double precision, because Slicer's inverse iterates on it and ITK's files hold it.
    lattice.AllocateScalars(VTK_DOUBLE, 3)
    vtk_to_numpy(lattice.GetPointData().GetScalars())[:] = vectors.reshape(-1, 3)
    return lattice


def _vtk_points(points: np.ndarray) -> Any:
    result = vtkPoints()
    result.SetData(numpy_to_vtk(np.ascontiguousarray(points), deep=True))
    return result
