"""A 3D scalar image and its place in the world."""

from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, Literal, get_args

import numpy as np

from ..errors import InputError
from .matrices import checked_matrix, map_points

MAX_VOXELS = 2**31

Kind = Literal["intensities", "labels", "dose"]


@dataclass(frozen=True, eq=False, repr=False)
class Forms:
    """How a file's header states its grid, where programs can read that differently."""

    ijk_to_ras: np.ndarray
    """The reading that was taken. The rest holds only for a volume that still has this matrix."""
    unused: tuple[np.ndarray, ...] = ()
    """The readings that other programs take."""
    nifti: dict[str, Any] | None = None
    """The header's own fields for the qform and the sform."""
    nrrd_units: str = ""


@dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """Voxels indexed ``[k, j, i]``, and the 4x4 matrix from voxel centres ``(i, j, k)`` to RAS millimetres.

    The array is not copied and is never written to.
    """

    array: np.ndarray
    ijk_to_ras: np.ndarray
    _: KW_ONLY
    kind: Kind = "intensities"
    """What the voxels hold, which decides how they are resampled."""
    padding: float | None = None
    """The value that the source declares for voxels that were not measured."""
    modality: str = ""
    """DICOM's code, such as CT, MR, PT or US; empty when unknown."""
    patient_id: str = ""
    oriented: bool = True
    """False when the source gave no orientation, so that ``ijk_to_ras`` is a guess."""
    source: object = None
    """What ``read_volume`` keeps of a DICOM series, for DICOM output to refer to."""
    identifiers: tuple[str, ...] = ()
    """The patient's name, birth date and accession number from the header, so that reports can leave them out."""
    segments: tuple[tuple[str, str], ...] = ()
    """The keys and values with which a segmentation file of Slicer's describes its labels."""
    doubts: tuple[str, ...] = ()
    """Sentences on what the header leaves ambiguous. Each is a reason to check a registration of this volume."""
    forms: Forms | None = None
    """What ``read_volume`` keeps of how a header states the grid, for a volume written on that grid to repeat."""

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise InputError(f"A volume's kind is one of {', '.join(get_args(Kind))}, not {self.kind!r}.")
        object.__setattr__(self, "array", _checked_voxels(self.array))
        object.__setattr__(self, "ijk_to_ras", checked_matrix(self.ijk_to_ras, "The voxel-to-world matrix"))

    def __repr__(self) -> str:
        size = "x".join(map(str, self.size))
        spacing = "x".join(f"{step:.3g}" for step in self.spacing_mm)
        return f"<Volume {size} {self.array.dtype}, {spacing} mm>"

    @property
    def stated_forms(self) -> Forms | None:
        """``forms``, unless the volume was moved since it was read."""
        unmoved = self.forms and np.allclose(self.forms.ijk_to_ras, self.ijk_to_ras, rtol=0, atol=1e-6)
        return self.forms if unmoved else None

    @property
    def size(self) -> np.ndarray:
        """Voxel counts along i, j and k."""
        return np.array(self.array.shape[::-1])

    @property
    def spacing_mm(self) -> np.ndarray:
        """Voxel spacing along i, j and k."""
        return np.linalg.norm(self.ijk_to_ras[:3, :3], axis=0)

    @property
    def centre_ras(self) -> np.ndarray:
        return map_points(self.ijk_to_ras, (self.size - 1) / 2)

    @property
    def corners_ras(self) -> np.ndarray:
        """The eight outer corners of the box that the voxels fill."""
        return map_points(self.ijk_to_ras, list(product(*((-0.5, count - 0.5) for count in self.size))))


def checked_volume(volume: object, name: str) -> Volume:
    if not isinstance(volume, Volume):
        raise InputError(
            f"The {name} must be a Volume, not {type(volume).__name__}. Use read_volume or Volume(array, ijk_to_ras)."
        )
    return volume


def _checked_voxels(voxels: np.ndarray) -> np.ndarray:
    if np.ma.isMaskedArray(voxels):
        voxels = np.ma.filled(voxels.astype(np.result_type(voxels.dtype, np.float32)), np.nan)
    array = np.asarray(voxels)
    if array.dtype.names or (array.ndim == 4 and array.shape[-1] in (3, 4) and array.dtype == np.uint8):
        raise InputError("The volume is in colour. Convert it to one grey value for each voxel.")
    if array.dtype.kind not in "biuf":
        raise InputError(f"Voxels must be real numbers, but their type is {array.dtype}.")
    if array.ndim > 3:
        raise InputError(
            f"The volume is {array.ndim}D, of shape {array.shape}. Choose one time point or colour channel."
        )
    if array.size == 0:
        raise InputError(f"The volume is empty: its shape is {array.shape}.")
    if array.ndim < 3:
        raise InputError(f"The image is {array.ndim}D: a single slice, not a volume. Give the whole series.")
    if array.size > MAX_VOXELS:
        raise InputError(f"The volume has {array.size:,} voxels; the limit is {MAX_VOXELS:,}. Crop or downsample it.")
    return array
