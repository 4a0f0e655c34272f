"""Reading Spatial Registration and Deformable Spatial Registration objects."""

import warnings
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.uid import UID, DeformableSpatialRegistrationStorage, SpatialRegistrationStorage

from ...errors import InputError
from ...geometry.matrices import affine, checked_matrix
from ...geometry.volume import Volume
from ..files import reading
from ..transforms.parts import FLIP, MAX_NODES, Displacements, Inverted, Part, added, checked_size, flipped
from .image_file import check_deflated_size
from .source import Source

_MOST_BYTES = 12 * MAX_NODES + 2**26


def read_registration(path: Path, fixed: Volume | None = None, moving: Volume | None = None) -> list[Part]:
    """The map from the fixed to the moving frame of reference.

    Scans that were read from DICOM say which frames are meant. Otherwise the fixed one is the object's own.
    """
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"A registration object may have up to {_MOST_BYTES >> 20} MB. Export it on a coarser grid.")
    with reading(path, Exception), warnings.catch_warnings(action="ignore"):
        dataset = _dataset(path)
        deformable = dataset.SOPClassUID == DeformableSpatialRegistrationStorage
        items = list(dataset.get("DeformableRegistrationSequence" if deformable else "RegistrationSequence") or ())
        if not items:
            raise EOFError("it holds no registration")
        entries = [_entry(item, deformable) for item in items]
        own = _own_entry(entries, str(dataset.get("FrameOfReferenceUID") or ""))
        start, end = _chosen(own, [entry for entry in entries if entry is not own], fixed, moving)
        return [*map(_inverse, start.parts[::-1]), *end.parts]


@dataclass(frozen=True, eq=False)
class _Entry:
    """One frame of reference in an object, and the parts that map to it from the object's own frame."""

    frame: str
    images: set[str] = field(default_factory=set)
    parts: list[Part] = field(default_factory=list)

    @property
    def is_identity(self) -> bool:
        return all(isinstance(part, np.ndarray) and np.allclose(part, np.eye(4), atol=1e-6) for part in self.parts)


def _dataset(path: Path) -> Dataset:
    stream = BytesIO(path.read_bytes())  # In memory, a length that claims too much sets nothing aside.
    check_deflated_size(stream)
    stream.seek(0)
    dataset = pydicom.dcmread(stream, force=True, stop_before_pixels=True)
    kind = UID(dataset.get("SOPClassUID") or "")
    if not kind:
        raise EOFError("it does not say what it holds")
    if kind not in (SpatialRegistrationStorage, DeformableSpatialRegistrationStorage):
        raise InputError(
            f"It is a DICOM object of another kind ({kind.name[:80]}), not a registration. Give the transform first.",
            public="It is a DICOM object, but not a registration.",
        )
    # pydicom takes what there is of an element that was cut short.
    for raw in map(dataset.get_item, dataset.keys()):
        if isinstance(raw, RawDataElement) and raw.length not in (len(raw.value or b""), 0xFFFFFFFF):
            raise EOFError("it ends within an element")
    return dataset


def _entry(item: Dataset, deformable: bool) -> _Entry:
    frame = str(item.get("SourceFrameOfReferenceUID" if deformable else "FrameOfReferenceUID") or "")
    images = {str(image.get("ReferencedSOPInstanceUID")) for image in item.get("ReferencedImageSequence") or ()}
    return _Entry(frame, images, _deformation(item) if deformable else _rigid(item))


def _own_entry(entries: list[_Entry], frame: str) -> _Entry:
    """That of the object's own frame, which it need not list."""
    listed = [entry for entry in entries if entry.is_identity and entry.frame in (frame, "")]
    if listed and len(entries) > 1:
        return listed[0]
    return _Entry(frame)


def _chosen(own: _Entry, others: list[_Entry], fixed: Volume | None, moving: Volume | None) -> tuple[_Entry, _Entry]:
    """The entries of the fixed and of the moving scan."""
    starts, ends = (_candidates([own, *others], scan, role) for scan, role in ((fixed, "fixed"), (moving, "moving")))
    pairs = [(start, end) for start in starts for end in ends if start is not end]
    if not pairs and len({entry.frame for entry in (own, *others)}) > 1:
        raise InputError(
            "Both scans lie in one of its frames of reference, so it does not lead from one to the other.",
            public="The DICOM registration does not lead from one scan to the other.",
        )
    pairs = pairs or [(own, other) for other in others]
    pairs = [pair for pair in pairs if pair[0] is own] or [pair for pair in pairs if pair[1] is own] or pairs
    if len(pairs) > 1:
        raise InputError(
            f"It registers {len(others) + 1} frames of reference. Give the fixed and the moving scan as DICOM, "
            "to say which are meant.",
            public="The DICOM registration holds several, and the scans do not say which is meant.",
        )
    return pairs[0]


def _candidates(entries: list[_Entry], scan: Volume | None, role: str) -> list[_Entry]:
    source = scan and scan.source
    if not isinstance(source, Source) or "FrameOfReferenceUID" not in source.tags:
        return entries
    images = {uid for _, uid in source.images}
    found = [entry for entry in entries if entry.images & images]
    found = found or [entry for entry in entries if entry.frame in (source.tags.FrameOfReferenceUID, "")]
    if not found:
        raise InputError(
            f"It belongs to other scans: it does not know the {role} scan's frame of reference. To use it all the "
            "same, make an .h5 file of it with the command convert.",
            public="The DICOM registration belongs to other scans.",
        )
    return found


def _rigid(item: Dataset) -> list[Part]:
    """The matrices, applied in turn, lead to the object's frame."""
    steps = [step for registration in item.MatrixRegistrationSequence for step in registration.MatrixSequence]
    if not steps:
        raise EOFError("it holds no matrix")
    return [np.linalg.inv(_matrix([step])) for step in steps[::-1]]


def _deformation(item: Dataset) -> list[Part]:
    """A point goes through the first matrix, gets the vector of the place that it started from, then the second."""
    before = _matrix(item.get("PreDeformationMatrixRegistrationSequence"))
    after = _matrix(item.get("PostDeformationMatrixRegistrationSequence"))
    grids = item.get("DeformableRegistrationGridSequence")
    return [*added(_field(grids[0]), before), after] if grids else [before, after]


def _field(grid: Dataset) -> Displacements:
    shape = checked_size(np.array(grid.GridDimensions))
    if len(grid.VectorGridData or b"") != 12 * np.prod(shape):
        raise EOFError("its vectors do not fill its grid")
    order = "<" if grid.original_encoding[1] in (True, None) else ">"
    vectors = flipped(np.frombuffer(grid.VectorGridData, f"{order}f4").reshape(*shape, 3))
    row, column = np.array(grid.ImageOrientationPatient, float).reshape(2, 3)
    axes = np.column_stack([row, column, np.cross(row, column)]) * np.array(grid.GridResolution, float).reshape(3)
    ijk_to_ras = FLIP @ affine(axes, np.array(grid.ImagePositionPatient, float).reshape(3))
    return Displacements(_filled(vectors), ijk_to_ras, repeats_edge=True)


def _filled(vectors: np.ndarray) -> np.ndarray:
    """DICOM marks with NaN where the deformation is not known. The nearest known vector stands in."""
    if np.isfinite(vectors).all():
        return vectors
    from scipy.ndimage import distance_transform_edt

    unknown = ~np.isfinite(vectors).all(axis=-1)
    if unknown.all():
        raise InputError("None of its vectors is a number. Export it again.")
    return vectors[tuple(distance_transform_edt(unknown, return_distances=False, return_indices=True))]


def _matrix(sequence: list[Dataset] | None) -> np.ndarray:
    if not sequence:
        return np.eye(4)
    lps = np.array(sequence[0].FrameOfReferenceTransformationMatrix, float).reshape(4, 4)
    return FLIP @ checked_matrix(lps, "Its matrix") @ FLIP


def _inverse(part: Part) -> Part:
    assert isinstance(part, np.ndarray | Displacements)
    return np.linalg.inv(part) if isinstance(part, np.ndarray) else Inverted(part)
