"""elastix's transform parameter files. Like ITK's, they map fixed to moving points in LPS."""

import re
import tomllib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from ...errors import InputError
from ...geometry.matrices import about, affine, checked_matrix
from ...geometry.volume import Volume
from ..files import LPS_SIGNS, reading, suffix_of
from . import field_images, itk
from .itk_records import MAX_RECORDS, ItkRecord, numbers_in, read_records, read_text
from .parts import FLIP, Part, Plate, added, checked_finite

_ENTRY = re.compile(r'\((\w+)((?:"[^"]*"|[^")])*+)\)\s*(?://.*)?')
_ITK_KINDS = {
    "TranslationTransform": "TranslationTransform",
    "EulerTransform": "Euler3DTransform",
    "SimilarityTransform": "Similarity3DTransform",
    "AffineTransform": "AffineTransform",
    "BSplineTransform": "BSplineTransform",
    "RecursiveBSplineTransform": "BSplineTransform",
}
_STORED_IN = {"File": "TransformFileName", "DeformationFieldTransform": "DeformationFieldFileName"}


@dataclass(frozen=True)
class _Parameters:
    path: Path
    values: dict[str, str]

    def text(self, name: str, default: str | None = None) -> str:
        value = self.values.get(name, default)
        if value is None:
            raise InputError(
                f"It has no {name}: it is truncated, or holds elastix's settings and not its result. "
                "Give TransformParameters.N.txt."
            )
        return value.strip().strip('"')

    def numbers(self, name: str, count: int | None = None, default: str | None = None) -> np.ndarray:
        numbers = checked_finite(numbers_in(self.text(name, default).replace('"', " ")))
        if count not in (None, len(numbers)):
            raise InputError(f"The file is truncated or damaged: {name} has {len(numbers)} numbers, not {count}.")
        return numbers

    def file(self, name: str) -> Path:
        """A file that this one names. Results are often moved, and then it lies beside this one."""
        given = self.text(name)
        for candidate in (self.path.parent / given, self.path.parent / PureWindowsPath(given).name, Path(given)):
            if "\0" not in given and candidate.is_file() and not candidate.samefile(self.path):
                return candidate
        raise InputError(f"It needs {given[:300]}, which is missing. Keep elastix's files together.")


def is_parameter_text(text: str) -> bool:
    return bool(re.search(r'^[ \t]*(\([ \t]*[A-Za-z]\w*[ \t]|Transform[ \t]*=[ \t]*")', text, re.MULTILINE))


def read(path: Path, text: str, fixed: Volume | None, moving: Volume | None) -> list[Part]:
    """The transform in a file, together with the initial transforms that it names."""
    files = _with_initials(path, text)
    parts: list[Part] = []
    for file in files[::-1]:
        with reading(file.path):
            own = _parts(file)
            if parts and file.text("HowToCombineTransforms", "Compose") == "Add":
                parts = added(_as_one(own), _as_one(parts))
            else:
                parts += own
    if files[0].text("UseDirectionCosines", "true") == "false":
        return [_to_upright(fixed), *parts, np.linalg.inv(_to_upright(moving))]
    return parts


def named_files(path: Path, text: str) -> list[Path]:
    """The other files that ``read`` opens."""
    files = _with_initials(path, text)
    stored = [file.file(name) for file in files if (name := _STORED_IN.get(file.text("Transform")))]
    return [*(file.path for file in files[1:]), *stored]


def _with_initials(path: Path, text: str) -> list[_Parameters]:
    files = [_parsed(path, text)]
    while name := _initial_entry(files[-1]):
        with reading(files[-1].path):
            initial = files[-1].file(name)
        if len(files) >= MAX_RECORDS or any(initial.samefile(file.path) for file in files):
            raise InputError(f"Its initial transforms go round in a circle, or number more than {MAX_RECORDS}.")
        with reading(initial):
            files.append(_parsed(initial, read_text(initial)))
    return files


def _parsed(path: Path, text: str) -> _Parameters:
    if suffix_of(path) == ".toml":
        try:
            entries = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError, ValueError) as error:
            raise InputError(f"The file is truncated or damaged: {error}.") from None
        return _Parameters(path, {name: _as_text(value) for name, value in entries.items()})
    values = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("//"):
            entry = _ENTRY.fullmatch(line)
            if entry is None:
                raise InputError(f"The file is truncated or damaged in line {number}. Copy it again.")
            values[entry[1]] = entry[2]
    return _Parameters(path, values)


def _as_text(value: object) -> str:
    if isinstance(value, list):
        return " ".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _initial_entry(file: _Parameters) -> str | None:
    names = ("InitialTransformParameterFileName", "InitialTransformParametersFileName")  # since 5.2, and before
    return next((name for name in names if file.text(name, "NoInitialTransform") != "NoInitialTransform"), None)


def _parts(file: _Parameters) -> list[Part]:
    kind = file.text("Transform")
    for name in ("FixedImageDimension", "MovingImageDimension"):
        if file.text(name, "3") != "3":
            raise InputError(f"The transform is {file.text(name)[:9]}D. Give a 3D transform.")
    if kind == "File":
        stored = file.file(_STORED_IN[kind])
        with reading(stored):
            return itk.parts_of(read_records(stored))
    if kind == "DeformationFieldTransform":
        return _field(file, file.file(_STORED_IN[kind]))
    if "ITKTransformParameters" in file.values and kind in _ITK_KINDS:
        fixed = file.numbers("ITKTransformFixedParameters", default="")
        return [itk.part_of(ItkRecord(f"{_ITK_KINDS[kind]}_double_3_3", file.numbers("ITKTransformParameters"), fixed))]
    numbers = file.numbers("TransformParameters")
    if kind in _ITK_KINDS:
        order = file.text("BSplineTransformSplineOrder", "3") if "BSpline" in kind else "3"
        return [itk.part_of(ItkRecord(f"{_ITK_KINDS[kind]}_double_3_3_{order}", numbers, _fixed_numbers(file, kind)))]
    if kind == "AffineLogTransform":
        from scipy.linalg import expm

        numbers = file.numbers("TransformParameters", 12)
        return [_centred(file, expm(numbers[:9].reshape(3, 3).clip(-100, 100)), numbers[9:])]
    if kind == "AffineDTITransform":
        columns = file.numbers("MatrixTranslation", 12).reshape(4, 3).T
        return [_centred(file, columns[:, :3], columns[:, 3])]
    if kind == "SplineKernelTransform" and file.text("SplineKernelType", "ThinPlateSpline") == "ThinPlateSpline":
        return [_plate(file, len(numbers) // 3)]
    raise InputError(f"Its {kind[:60]} cannot be used. Make a displacement field of it with transformix -def all.")


def _fixed_numbers(file: _Parameters, kind: str) -> np.ndarray:
    """What ITK calls the fixed parameters."""
    if kind == "TranslationTransform":
        return np.empty(0)
    if "BSpline" in kind:
        if file.text("UseCyclicTransform", "false") == "true":
            raise InputError("A cyclic B-spline cannot be used. Make a displacement field with transformix -def all.")
        spacing_mm = file.numbers("GridSpacing", 3)
        directions = file.numbers("GridDirection", 9, "1 0 0 0 1 0 0 0 1").reshape(3, 3).T
        origin = file.numbers("GridOrigin", 3) + directions @ (spacing_mm * file.numbers("GridIndex", 3, "0 0 0"))
        return np.concatenate([file.numbers("GridSize", 3), origin, spacing_mm, directions.ravel()])
    centre = file.numbers("CenterOfRotationPoint", 3)
    return np.append(centre, file.text("ComputeZYX", "false") == "true") if kind == "EulerTransform" else centre


def _centred(file: _Parameters, linear: np.ndarray, shift: np.ndarray) -> np.ndarray:
    lps = about(file.numbers("CenterOfRotationPoint", 3), linear, shift)
    return checked_matrix(FLIP @ lps @ FLIP, "The transform's matrix")


def _plate(file: _Parameters, count: int) -> Plate:
    names = "FixedImageLandmarks", "TransformParameters"
    sources, targets = (file.numbers(name, 3 * count).reshape(-1, 3) * LPS_SIGNS for name in names)
    # elastix adds its factor where a stiffness is subtracted.
    return Plate(sources, targets, -float(file.numbers("SplineRelaxationFactor", 1, "0")[0]))


def _field(file: _Parameters, stored: Path) -> list[Part]:
    if file.text("DeformationFieldInterpolationOrder", "0") != "1" or suffix_of(stored) not in field_images.SUFFIXES:
        raise InputError(f"It does not interpolate its field linearly. Give {stored.name} itself as the transform.")
    with reading(stored):
        return field_images.read(stored, None, None, "itk")


def _as_one(parts: list[Part]) -> Part:
    matrices = [part for part in parts[::-1] if isinstance(part, np.ndarray)]
    if len(parts) > 1 and len(matrices) < len(parts):
        raise InputError("It adds a transform to a deformation. Make one field of them with transformix -def all.")
    return np.linalg.multi_dot(matrices) if len(parts) > 1 else parts[0]


def _to_upright(scan: Volume | None) -> np.ndarray:
    """To where elastix puts a scan whose orientation it ignores."""
    if scan is None:
        raise InputError(
            'It was made with UseDirectionCosines "false", and means nothing without its two scans. Give them: '
            "--images N FIXED MOVING on the command line, or fixed= and moving= in Python."
        )
    upright = affine(np.diag(scan.spacing_mm * LPS_SIGNS), scan.ijk_to_ras[:3, 3])
    return upright @ np.linalg.inv(scan.ijk_to_ras)
