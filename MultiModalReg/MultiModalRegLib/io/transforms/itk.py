"""What the records of ITK's transform files mean. They map fixed to moving points in LPS, and parts are in RAS."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...geometry.matrices import about, affine, checked_matrix
from ..files import LPS_SIGNS
from ..itk_names import itk_name
from .itk_records import COMPOSITE, ItkRecord, write_text
from .parts import (
    FLIP,
    Displacements,
    Inverted,
    Part,
    Plate,
    Spline,
    added,
    checked_finite,
    checked_size,
    flipped,
    in_slicers_way,
)

_NAME = re.compile(r"([A-Za-z0-9]+)_(?:double|float)_(\d)_(\d)(?:_(\d))?")
_PROBE_MM = 1024.0  # A power of two, so dividing by it loses nothing.
# The linear kinds, and how many parameters each has.
_MATRIX_KINDS = (
    "AffineTransform",
    "MatrixOffsetTransformBase",
    "Rigid3DTransform",
    "FixedCenterOfRotationAffineTransform",
)
_OTHER_LINEAR_KINDS = {
    "IdentityTransform": 0,
    "TranslationTransform": 3,
    "ScaleTransform": 3,
    "ScaleLogarithmicTransform": 3,
    "VersorTransform": 3,
    "Euler3DTransform": 6,
    "VersorRigid3DTransform": 6,
    "QuaternionRigidTransform": 7,
    "Similarity3DTransform": 7,
    "CenteredEuler3DTransform": 9,
    "ScaleVersor3DTransform": 9,
    "ComposeScaleSkewVersor3DTransform": 12,
    "ScalableAffineTransform": 12,
    "CenteredAffineTransform": 15,
    "ScaleSkewVersor3DTransform": 15,
}


def records_of(parts: Sequence[Part]) -> list[ItkRecord]:
    """ITK's composite of the parts, or the only part as it is."""
    # ITK applies the last transform of a composite first.
    records = [_record(part) for part in parts[::-1]]
    return records if len(records) == 1 else [COMPOSITE, *records]


def parts_of(records: list[ItkRecord]) -> list[Part]:
    """What a file's records hold, in the order in which a point passes them."""
    kinds = [record.kind for record in records]
    if kinds[:1] == [COMPOSITE.kind]:
        records = records[1:]
    elif len(kinds) == 2 and kinds[0].endswith("BSplineDeformableTransform"):
        return added(*map(part_of, records))  # ITK 3 adds its B-spline to a matrix, the bulk transform.
    elif len(kinds) > 1:
        raise InputError("The file lists several transforms without saying how they combine. Save one, or a composite.")
    if not records:
        raise InputError("The file is truncated or holds no transform. Save it again from its source.")
    parts = [part_of(record) for record in records[::-1]]
    return in_slicers_way(parts) if any(isinstance(part, Inverted) for part in parts) else parts  # Only it inverts.


def part_of(record: ItkRecord) -> Part:
    name = _NAME.fullmatch(record.name)
    if name is None:
        raise InputError("The file is damaged or is not an ITK transform. Save it again from its source.")
    if name[2] != "3" or name[3] != "3":
        raise InputError(f"The transform is {name[2]}D. Give a 3D transform.")
    checked_finite(record.parameters)
    checked_finite(record.fixed_parameters)
    kind = record.kind.removeprefix("Inverse")
    part: Spline | Displacements | Plate
    if record.kind in _MATRIX_KINDS or record.kind in _OTHER_LINEAR_KINDS:
        return checked_matrix(FLIP @ _linear(record) @ FLIP, "The transform's matrix")
    if kind in ("BSplineTransform", "BSplineDeformableTransform"):
        part = _spline(record, int(name[4] or 3))
    elif kind.endswith("DisplacementFieldTransform"):
        shape, ijk_to_ras = _grid(record)
        part = Displacements(flipped(record.parameters.reshape(*shape, 3)), ijk_to_ras)
    elif kind == "ThinPlateSplineKernelTransform":
        part = _plate(record)
    else:
        raise InputError(f"It holds a {record.kind[:60]}, which cannot be used. Save it as a displacement field.")
    return part if kind == record.kind else Inverted(part)


def _linear(record: ItkRecord) -> np.ndarray:
    """The LPS matrix."""
    count, numbers = _OTHER_LINEAR_KINDS.get(record.kind, 12), record.parameters
    if len(numbers) != count:
        layout = ": the 3x3 matrix by rows, then the shift" if record.kind in _MATRIX_KINDS else ""
        raise InputError(f"It has {len(numbers)} parameters. Give {count}{layout}.")
    if len(record.fixed_parameters) < 3 and count and record.kind != "TranslationTransform":
        raise InputError("The file is truncated: FixedParameters lacks the centre. Copy it again.")
    if record.kind in _MATRIX_KINDS:
        return about(record.fixed_parameters[:3], numbers[:9].reshape(3, 3), numbers[9:])
    import SimpleITK as sitk

    # SimpleITK has no class for several of the kinds, but reads them all. Probing serves every kind alike.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transform.tfm")
        write_text([replace(record, name=f"{record.kind}_double_3_3")], path)
        try:
            with itk_name(path) as name:
                transform = sitk.ReadTransform(name)
        except RuntimeError as error:
            raise InputError(f"Its {record.kind} is damaged. Save it again from its source.") from error
    origin, *tips = (np.array(transform.TransformPoint(point.tolist())) for point in _PROBE_MM * np.eye(4, 3, -1))
    return affine((tips - origin).T / _PROBE_MM, origin)


def _grid(record: ItkRecord) -> tuple[tuple[int, int, int], np.ndarray]:
    """The shape and the place of a grid of vectors. Early versions of ITK wrote no directions."""
    fixed = record.fixed_parameters
    if len(fixed) not in (9, 18):
        raise InputError("The file is truncated: FixedParameters does not describe a grid. Copy it again.")
    shape = checked_size(fixed[:3])
    if len(record.parameters) != 3 * np.prod(shape):
        raise InputError("The file is truncated: its numbers do not fill its grid. Copy it again.")
    directions = fixed[9:].reshape(3, 3) if len(fixed) == 18 else np.eye(3)
    return shape, FLIP @ affine(directions * fixed[6:9], fixed[3:6])


def _spline(record: ItkRecord, order: int) -> Spline | Displacements:
    shape, ijk_to_ras = _grid(record)
    vectors = flipped(np.moveaxis(record.parameters.reshape(3, *shape), 0, 3))
    if order not in (1, 3):
        raise InputError(f"It holds a B-spline of order {order}. Use order 1 or 3, or save it as a displacement field.")
    return Spline(vectors, ijk_to_ras) if order == 3 else Displacements(vectors, ijk_to_ras)


def _plate(record: ItkRecord) -> Plate:
    if len(record.parameters) != len(record.fixed_parameters) or len(record.parameters) % 3:
        raise InputError("The file is truncated: its landmarks do not pair up. Copy it again.")
    return Plate(*(numbers.reshape(-1, 3) * LPS_SIGNS for numbers in (record.parameters, record.fixed_parameters)))


def _record(part: Part) -> ItkRecord:
    if isinstance(part, Inverted):
        record = _record(part.part)
        return replace(record, name="Inverse" + record.name)
    if isinstance(part, Spline):
        planes = np.empty((3, *part.coefficients.shape[:3]), np.float32)
        for axis, sign in enumerate(LPS_SIGNS):
            np.multiply(part.coefficients[..., axis], sign, out=planes[axis])
        return ItkRecord(
            "BSplineTransform_double_3_3", planes.ravel(), _grid_numbers(planes.shape[1:], part.ijk_to_ras)
        )
    if isinstance(part, Displacements):
        grid = _grid_numbers(part.vectors.shape[:3], part.ijk_to_ras)
        return ItkRecord("DisplacementFieldTransform_double_3_3", flipped(part.vectors).ravel(), grid)
    if isinstance(part, Plate):
        sources, targets = ((points * LPS_SIGNS).ravel() for points in (part.sources, part.targets))
        return ItkRecord("ThinPlateSplineKernelTransform_double_3_3", sources, targets)
    lps = FLIP @ checked_matrix(part, "The transform's matrix") @ FLIP
    return ItkRecord("AffineTransform_double_3_3", np.append(lps[:3, :3], lps[:3, 3]) + 0.0, np.zeros(3))


def _grid_numbers(shape: tuple[int, ...], ijk_to_ras: np.ndarray) -> np.ndarray:
    ijk_to_lps = (FLIP @ ijk_to_ras)[:3]
    spacing_mm = np.linalg.norm(ijk_to_lps[:, :3], axis=0)
    return np.concatenate([shape[::-1], ijk_to_lps[:, 3], spacing_mm, (ijk_to_lps[:, :3] / spacing_mm).ravel()])
