"""Volume nodes as the engine's volumes, and back."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import slicer
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.background import padding_value
from ..geometry.kinds import guess_kind
from ..geometry.matrices import affine
from ..geometry.volume import Volume
from ..transforms.base import Transform
from ..transforms.grids import grid_around
from ..transforms.linear import IDENTITY, LinearTransform, as_transform
from ..transforms.resampling import resample
from .mappings import array_of, between, vtk_matrix
from .nodes import Node, Scene, add_node, checked_node, in_scene, quoted, set_parent

_MODALITY = "DICOM.Modality"
_PATIENT_ID = "DICOM.PatientID"


@dataclass(frozen=True, eq=False)
class PlacedVolume:
    """A node's own voxels, not copied, and where its parents put them. Any thread may use it."""

    volume: Volume
    to_world: Transform = IDENTITY
    name: str = ""
    labels: bool = False

    def displayed(self, check: Callable[[], None] = lambda: None) -> Volume:
        """The volume in world coordinates. Only a non-linear parent makes it resample."""
        if isinstance(self.to_world, LinearTransform):
            return replace(self.volume, ijk_to_ras=self.to_world.matrix @ self.volume.ijk_to_ras)
        grid, source = grid_around(self.volume, self.to_world, self.name), self._source
        is_scan = source.kind == "intensities"
        if is_scan:
            # Padding is recognised at the border of the array, where it lies no longer.
            source = replace(source, array=source.array.astype(np.float32, copy=False), padding=padding_value(source))
        fill = math.nan if is_scan else 0
        return resample(source, self.to_world.inverse(), grid, fill=fill, progress=lambda *_: check())

    def resampled(self, like: "PlacedVolume", transform: Transform | None, device: str, report: Progress) -> Volume:
        """The voxels on the own grid of ``like``, interpolated once. ``transform`` maps its world points to ours."""
        own_to_own = self.to_world.inverse() @ as_transform(transform) @ like.to_world
        return resample(self._source, own_to_own, like.volume, device=device, cancel=report.cancel)

    @property
    def _source(self) -> Volume:
        return replace(self.volume, kind="labels") if self.labels else self.volume


def checked_volume_node(scene: Scene, node: Node, what: str) -> Node:
    checked_node(scene, node, what, ["vtkMRMLScalarVolumeNode"], "a volume")
    _check_voxels(node, what)
    return node


def placed(node: Node, parent: Node, what: str = "volume") -> PlacedVolume:
    """A volume node as it would be displayed under ``parent``; usually that is its own parent."""
    _check_voxels(node, what)
    try:
        volume = volume_of(node.GetImageData(), _ijk_to_ras(node))
    except InputError as error:
        raise InputError(f"The {what} {quoted(node)} cannot be used. {error}") from error
    volume = replace(volume, modality=_dicom_value(node, _MODALITY), patient_id=_dicom_value(node, _PATIENT_ID))
    labels = bool(node.IsA("vtkMRMLLabelMapVolumeNode"))
    # Slicer loads most label files as scalar volumes, unless it is told otherwise.
    volume = replace(volume, kind="labels" if labels else guess_kind(volume, from_dicom=True))
    return PlacedVolume(volume, between(parent, None), quoted(node), labels)


def volume_of(image: Any, ijk_to_ras: np.ndarray) -> Volume:
    """A view of a ``vtkImageData``. It keeps the voxels alive when their node is deleted."""
    voxels = vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])
    return Volume(voxels, ijk_to_ras @ affine(shift=image.GetExtent()[::2]))


def check_unchanged(scene: Scene, node: Node, was: PlacedVolume) -> None:
    """Refuse a result whose volume has been deleted, replaced or hardened since its job was made."""
    if not in_scene(scene, node):
        raise InputError(f"{was.name} was deleted during the run, so the result was discarded.")
    now = placed(node, None).volume
    if not (np.may_share_memory(now.array, was.volume.array) and np.array_equal(now.ijk_to_ras, was.volume.ijk_to_ras)):
        raise InputError(f"{was.name} has changed since the run began, so the result was discarded. Run it again.")


def add_volume(scene: Scene, volume: Volume, name: str, parent: Node = None, labels: bool = False) -> Node:
    node = add_node(scene, node_of_volume(volume, labels), name)
    node.CreateDefaultDisplayNodes()
    set_parent(node, parent)
    return node


def node_of_volume(volume: Volume, labels: bool = False) -> Node:
    """A new volume node, in no scene yet. It gets a copy of the voxels, since VTK must own what it may keep."""
    node = slicer.vtkMRMLLabelMapVolumeNode() if labels else slicer.vtkMRMLScalarVolumeNode()
    node.SetIJKToRASMatrix(vtk_matrix(volume.ijk_to_ras))
    node.SetAndObserveImageData(image_of(volume.array))
    if volume.modality:
        node.SetAttribute(_MODALITY, volume.modality)
    return node


def image_of(voxels: np.ndarray) -> Any:
    """A ``vtkImageData`` with a copy of an array indexed [k, j, i]."""
    voxels = voxels.view(np.uint8) if voxels.dtype == bool else voxels
    native = np.ascontiguousarray(voxels, np.float32 if voxels.dtype == np.float16 else voxels.dtype.newbyteorder("="))
    image = vtkImageData()
    image.SetDimensions(*voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(native.reshape(-1), deep=True))
    return image


def _check_voxels(node: Node, what: str) -> None:
    image = node.GetImageData()
    if image is None or image.GetNumberOfPoints() == 0 or image.GetPointData().GetScalars() is None:
        raise InputError(f"The {what} {quoted(node)} is empty: it has no voxels.")
    if (count := image.GetNumberOfScalarComponents()) != 1:
        raise InputError(
            f"The {what} {quoted(node)} has {count} values for each voxel. "
            "Convert it with the module Vector to Scalar Volume."
        )


def _ijk_to_ras(node: Node) -> np.ndarray:
    matrix = vtkMatrix4x4()
    node.GetIJKToRASMatrix(matrix)
    return array_of(matrix)


def _dicom_value(node: Node, attribute: str) -> str:
    """What Slicer's DICOM module noted for a volume's series, study or patient."""
    if value := node.GetAttribute(attribute):
        return value
    # Asking the scene for its subject hierarchy would add one where there is none.
    hierarchy = node.GetScene() and node.GetScene().GetFirstNodeByClass("vtkMRMLSubjectHierarchyNode")
    item = hierarchy.GetItemByDataNode(node) if hierarchy else 0
    while item and not (value := hierarchy.GetItemAttribute(item, attribute)):
        item = hierarchy.GetItemParent(item)
    return value or ""
