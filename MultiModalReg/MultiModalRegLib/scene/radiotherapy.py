"""Carrying a segmentation or a dose, as displayed, onto another scan: into a new node, or into a file."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import slicer

from ..compute.progress import CancelCallback, Progress, ProgressCallback
from ..errors import InputError
from ..geometry.structures import Structures
from ..geometry.volume import Volume
from ..io.files import FilePath, as_path, checked_suffix, suffix_of
from ..io.volumes import WRITABLE_SUFFIXES, read_input, write_volume
from ..masks.carrying import carry_structures, cut_off
from ..masks.structure_files import form_of, format_for, write_structures
from ..transforms.base import Transform
from ..transforms.resampling import resample
from . import fusion, placement
from .mappings import between
from .nodes import Node, Scene, ancestors, checked_node, in_scene, name_of, quoted
from .structures import add_segmentation, structures_of
from .volumes import add_volume, checked_volume_node, placed

CARRIED_CLASSES = ("vtkMRMLSegmentationNode", "vtkMRMLScalarVolumeNode")
# SlicerRT marks its dose volumes so.
_DOSE_ATTRIBUTE = "DicomRtImport.DoseVolume"
# From a carried dose to the node whose file names its unit and its plan.
_ORIGINAL = "MultiModalReg.OriginalDose"


@dataclass(frozen=True, eq=False)
class Carried:
    node: Node | None
    """The new node, unless a file was written."""
    cut_off: list[str]
    """The names of the segments that reach beyond the scan."""


class CarryJob:
    """Made on the main thread. ``run`` may be left to another, and ``finish`` is for the main thread again."""

    def __init__(
        self,
        scene: Scene,
        node: Node,
        like: Node,
        *,
        through: Node = None,
        path: FilePath | None = None,
        format: str | None = None,
        series: FilePath | None = None,
        device: str = "auto",
    ) -> None:
        checked_node(scene, node, "segmentation or dose", CARRIED_CLASSES, "a segmentation or volume")
        checked_volume_node(scene, like, "reference volume")
        if node.IsA("vtkMRMLLabelMapVolumeNode"):
            raise InputError(f"{quoted(node)} is a label map. Resample it, or import it into a segmentation.")
        self._scene, self._node, self._like = scene, node, like
        self._name = f"{name_of(node)} on {name_of(like)}"
        self._result = through
        self._transform = _like_to_node(like, node, self._result)
        self._grid = placed(like, None).volume
        self._content: Structures | Volume
        if node.IsA("vtkMRMLSegmentationNode"):
            self._content = structures_of(node)
            if not self._content:
                raise InputError(f"The segmentation {quoted(node)} has no segments.")
        else:
            dose = placed(node, None, "dose").volume
            if dose.modality not in ("", "RTDOSE"):
                raise InputError(f"{quoted(node)} is a scan, not a dose. Resample it instead.")
            self._content = replace(dose, kind="dose", modality="RTDOSE")
        self._path, self._format, self._device = None if path is None else as_path(path), format, device
        self._series, self._original = None, dicom_file_of(node.GetNodeReference(_ORIGINAL) or node)
        if self._path and suffix_of(self._path) == ".dcm":
            self._series = as_path(series) if series else dicom_file_of(like)
            if self._series is None:
                raise InputError(
                    f"A DICOM object refers to the series of {quoted(like)}, whose files Slicer does not know. "
                    "Give their folder, or load the scan with the DICOM module."
                )

    def run(
        self, progress: ProgressCallback | None = None, cancel: CancelCallback | None = None
    ) -> tuple[Structures | Volume, list[str]]:
        report = Progress(progress, cancel)
        report(0, "Reading")
        scan = self._grid if self._series is None else _same_scan(self._series, self._grid)
        if isinstance(self._content, Volume):
            return self._dose(self._content, scan, report), []
        format = format_for(self._path, self._content, scan, self._format) if self._path else ""
        carried = carry_structures(
            self._content,
            self._transform,
            like=scan,
            form=form_of(format),
            device=self._device,
            progress=progress,
            cancel=cancel,
        )
        if self._path:
            write_structures(carried, self._path, format=format or None)
        return carried, cut_off(self._content, self._transform, scan)

    def finish(self, outcome: tuple[Structures | Volume, list[str]]) -> Carried:
        content, names = outcome
        if self._path:
            return Carried(None, names)
        if not in_scene(self._scene, self._like):
            raise InputError("The reference volume was deleted during the run, so the result was discarded.")
        parent = self._like.GetParentTransformNode()
        if isinstance(content, Structures):
            node = add_segmentation(self._scene, content, self._name, parent)
            node.SetNodeReferenceID(node.GetReferenceImageGeometryReferenceRole(), self._like.GetID())
        else:
            node = add_volume(self._scene, content, self._name, parent)
            node.SetAttribute(_DOSE_ATTRIBUTE, "1")
            if in_scene(self._scene, self._node):
                fusion.copy_look(self._node, node)
                node.SetNodeReferenceID(_ORIGINAL, (self._node.GetNodeReference(_ORIGINAL) or self._node).GetID())
        result = self._result
        if result is not None and result.GetNodeReference(placement.MOVING) is self._like:
            placement.add_followers(result, [node])
        return Carried(node, names)

    def _dose(self, dose: Volume, scan: Volume, report: Progress) -> Volume:
        if self._path:
            checked_suffix(self._path, (".dcm", *WRITABLE_SUFFIXES), "a dose")
        if self._original:
            dose = _in_its_units(dose, read_input(self._original))
        dose = replace(dose, array=dose.array.astype(np.float32, copy=False))
        carried = resample(dose, self._transform, scan, device=self._device, progress=report, cancel=report.cancel)
        if self._path and self._series:
            from ..io.dicom.dose import write_dose

            write_dose(carried, self._path, fixed=scan, transform=self._transform)
        elif self._path:
            write_volume(carried, self._path)
        return carried


def _like_to_node(like: Node, node: Node, result: Node) -> Transform:
    """Between their own coordinates: as displayed, or with ``node`` on the other side of a result, applied or not."""
    if result is None:
        return between(like.GetParentTransformNode(), node.GetParentTransformNode())
    fixed, moving = (result.GetNodeReference(role) for role in (placement.FIXED, placement.MOVING))
    if node in (fixed, moving):
        raise InputError(f"{quoted(node)} is a scan of {quoted(result)}, not a dose. Resample it instead.")
    if like not in (fixed, moving):
        raise InputError(f"{quoted(like)} is neither the fixed nor the moving volume of {quoted(result)}.")
    if not placement.is_switchable(result):
        raise InputError(
            f"{quoted(moving)} was hardened or given another parent after {quoted(result)}. Register it again."
        )
    if like is fixed:
        return placement.to_moving(node, moving).inverse() @ between(like.GetParentTransformNode(), result)
    if result in ancestors(node):
        raise InputError(f"{quoted(node)} moves with {quoted(moving)} already. Carry it to the fixed volume instead.")
    return between(result, node.GetParentTransformNode())


def dicom_file_of(node: Node) -> Path | None:
    """A file of the DICOM series that a node was loaded from, if it is still there."""
    uids = (node.GetAttribute("DICOM.instanceUIDs") or "").split()
    database, storage = getattr(slicer, "dicomDatabase", None), node.GetStorageNode()
    names = [database.fileForInstance(uids[0]) if uids and database else "", storage.GetFileName() if storage else ""]
    return next((path for path in map(Path, filter(None, names)) if _is_dicom(path)), None)


def _is_dicom(path: Path) -> bool:
    from ..io.dicom.image_file import PREFIX_BYTES, starts_like_dicom

    with suppress(OSError), path.open("rb") as file:
        return starts_like_dicom(file.read(PREFIX_BYTES))
    return False


def _same_scan(series: Path, node: Volume) -> Volume:
    """The series as we read it, if the node still lies where that does. Slicer may order or space slices otherwise."""
    scan = read_input(series)
    gap_mm = np.linalg.norm(node.corners_ras[:, None] - scan.corners_ras, axis=2).min(axis=1).max()
    if gap_mm > max(node.spacing_mm.max(), scan.spacing_mm.max()) * (
        0.1 if np.array_equal(node.size, scan.size) else 1
    ):
        raise InputError(
            f"The reference volume lies {gap_mm:.3g} mm from the series in {series}. Was it cropped, or a transform "
            "hardened on it? Load the series again, and use that."
        )
    return scan


def _in_its_units(shown: Volume, original: Volume) -> Volume:
    """A node's dose with what its file says of it. Without SlicerRT, Slicer may show the stored whole numbers."""
    if original.kind != "dose":
        raise InputError("The volume was loaded from a scan, not from a dose. Resample it instead.")
    stored = shown.array.dtype.kind in "iu" and shown.array.any()
    scale = original.array.max() / shown.array.max() if stored else 1
    return replace(shown, array=shown.array * np.float32(scale), source=original.source)
