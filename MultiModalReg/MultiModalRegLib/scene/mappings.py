"""Chains of transforms, copied out of the scene so that any thread may use them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
from numpy.typing import ArrayLike
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkCollection
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkCommonTransforms import vtkGeneralTransform, vtkTransform

from ..errors import InputError
from ..geometry.matrices import affine, checked_matrix, map_points
from ..transforms.base import Transform
from ..transforms.linear import as_linear
from .nodes import Node, ancestors, quoted


@dataclass(frozen=True, eq=False)
class Mapping:
    """A map of points by ``steps`` in turn. A step is a 4x4 matrix or one of VTK's warps, and is never changed."""

    steps: tuple[Any, ...] = ()

    def then(self, *others: "Mapping | np.ndarray") -> "Mapping":
        """This mapping followed by the others. Matrices that meet are multiplied."""
        steps = list(self.steps)
        for other in others:
            for step in other.steps if isinstance(other, Mapping) else (other,):
                if steps and isinstance(step, np.ndarray) and isinstance(steps[-1], np.ndarray):
                    steps[-1] = step @ steps[-1]
                else:
                    steps.append(step)
        return Mapping(tuple(steps))

    def inverse(self) -> "Mapping":
        return Mapping(
            tuple(
                np.linalg.inv(step) if isinstance(step, np.ndarray) else step.GetInverse() for step in self.steps[::-1]
            )
        )

    @property
    def linear(self) -> bool:
        return all(isinstance(step, np.ndarray) for step in self.steps)

    @property
    def matrix(self) -> np.ndarray:
        """Of a linear mapping."""
        (matrix,) = self.steps or (np.eye(4),)
        return matrix

    def __call__(self, points: ArrayLike) -> np.ndarray:
        """Map a few points of shape (n, 3)."""
        mapped = np.asarray(points, dtype=np.float64)
        for step in self.steps:
            if isinstance(step, np.ndarray):
                mapped = map_points(step, mapped)
            else:
                mapped = np.array([step.TransformDoublePoint(*point) for point in mapped]).reshape(-1, 3)
        return mapped

    def to_vtk(self) -> Any:
        """A transform that shares nothing with this mapping."""
        chain = vtkGeneralTransform()
        chain.PostMultiply()
        for step in self.steps:
            if isinstance(step, np.ndarray):
                linear = vtkTransform()
                linear.SetMatrix(vtk_matrix(step))
                chain.Concatenate(linear)
            else:
                chain.Concatenate(_copied(step))
        return chain

    def to_node(self, linear_class: bool = True) -> Node:
        """A new transform node, in no scene yet, whose FromParent direction is this mapping."""
        node = slicer.vtkMRMLLinearTransformNode() if self.linear and linear_class else slicer.vtkMRMLTransformNode()
        if self.linear:
            node.SetMatrixTransformFromParent(vtk_matrix(self.matrix))
        else:
            node.SetAndObserveTransformFromParent(self.to_vtk())
        return node


def between(source: Node, target: Node) -> Mapping:
    """From the coordinates under one transform node to those under another, as they are now. None is the world."""
    up, down = ([] if node is None else [node, *ancestors(node)] for node in (source, target))
    # What both share cancels, and a warp is not inverted for nothing.
    return Mapping().then(
        *(_to_parent(node) for node in up if node not in down),
        *(_to_parent(node).inverse() for node in down[::-1] if node not in up),
    )


def mapping_of(transform: Transform | np.ndarray | None) -> Mapping:
    """One of the engine's transforms. A deformation becomes the B-spline that Slicer would read from its file."""
    from ..transforms.deformable import DeformableTransform

    if not isinstance(transform, DeformableTransform):
        return Mapping((as_linear(transform).matrix,))
    axes = transform.grid_to_ras[:3, :3]
    spacing_mm = np.linalg.norm(axes, axis=0)
    lattice = vtkImageData()
    lattice.SetDimensions(*transform.coefficients.shape[2::-1])
    lattice.SetSpacing(*spacing_mm)
    lattice.SetOrigin(*transform.grid_to_ras[:3, 3])
    # In double precision, because Slicer's inverse iterates on it and ITK's files hold it.
    lattice.GetPointData().SetScalars(numpy_to_vtk(transform.coefficients.reshape(-1, 3).astype(np.float64), deep=True))
    spline = slicer.vtkOrientedBSplineTransform()
    spline.SetBorderModeToZero()
    spline.SetGridDirectionMatrix(vtk_matrix(affine(axes / spacing_mm)))
    spline.SetCoefficientData(lattice)
    return Mapping((spline, transform.matrix))


def engine_form(mapping: Mapping) -> tuple[np.ndarray, Transform] | None:
    """The mapping as a matrix followed by one of the engine's transforms, if it is exactly that."""
    from ..transforms.deformable import DeformableTransform

    if mapping.linear:
        return np.eye(4), as_linear(mapping.matrix)
    before, spline, *rest = Mapping((np.eye(4),)).then(mapping, np.eye(4)).steps
    if len(rest) > 1 or not spline.IsA("vtkOrientedBSplineTransform"):
        return None
    spline.Update()
    lattice, bulk = spline.GetCoefficientData(), spline.GetBulkTransformMatrix()
    plain = not spline.GetInverseFlag() and spline.GetBorderModeAsString() == "Zero"
    if not plain or lattice is None or not (bulk is None or bulk.IsIdentity()):
        return None
    coefficients = vtk_to_numpy(lattice.GetPointData().GetScalars()).reshape(*lattice.GetDimensions()[::-1], -1)
    directions = spline.GetGridDirectionMatrix()
    axes = (np.eye(3) if directions is None else array_of(directions)[:3, :3]) * lattice.GetSpacing()
    grid_to_ras = affine(axes, lattice.GetOrigin()) @ affine(shift=lattice.GetExtent()[::2])
    try:
        return before, DeformableTransform(rest[0], coefficients * spline.GetDisplacementScale(), grid_to_ras)
    except InputError:  # A flat or sheared lattice.
        return None


def vtk_matrix(matrix: np.ndarray) -> Any:
    result = vtkMatrix4x4()
    result.DeepCopy(matrix.ravel().tolist())
    return result


def array_of(matrix: Any) -> np.ndarray:
    return np.array([[matrix.GetElement(row, column) for column in range(4)] for row in range(4)])


def _to_parent(node: Node) -> Mapping:
    parts: Any = vtkCollection()
    if (transform := node.GetTransformToParent()) is not None:
        slicer.vtkMRMLTransformNode.FlattenGeneralTransform(parts, transform)
    return Mapping().then(
        *(
            checked_matrix(array_of(part.GetMatrix()), f"The transform {quoted(node)}")
            if part.IsA("vtkHomogeneousTransform")
            else Mapping((_copied(part),))
            for part in map(parts.GetItemAsObject, range(parts.GetNumberOfItems()))
        )
    )


def _copied(warp: Any) -> Any:
    warp.Update()  # An inverse takes its content from its original only now.
    copy = warp.MakeTransform()
    slicer.vtkMRMLTransformNode.DeepCopyTransform(copy, warp)
    copy.Update()
    return copy
