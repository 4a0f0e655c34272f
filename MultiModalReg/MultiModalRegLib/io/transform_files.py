"""ITK transform files. They map fixed to moving points in LPS; the functions here take and give RAS."""

import errno
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..geometry.matrices import affine, checked_matrix
from .atomic import replacing
from .files import LPS_SIGNS, FilePath, as_path, cause_of, checked_suffix, existing, reading
from .itk_names import itk_name

SUFFIXES = (".h5", ".hdf5", ".tfm", ".txt", ".mat")

_FLIP = affine(np.diag(LPS_SIGNS))
_TYPE_NAME_END = re.compile(rb"Transform_(?:double|float)_\d_\d")
_PROBE_MM = 1024.0  # A power of two, so dividing by it loses nothing.


def check_transform_name(path: FilePath) -> str:
    """The suffix of ``path``, if it is that of an ITK transform file."""
    return checked_suffix(as_path(path), SUFFIXES, "an ITK transform file")


def write_matrix(matrix_ras: np.ndarray, path: FilePath) -> None:
    """Write the 4x4 map from fixed to moving RAS. An existing file is replaced atomically."""
    write_itk_transform(itk_affine(matrix_ras), path)


def itk_affine(matrix_ras: np.ndarray) -> Any:
    """The SimpleITK transform that does in LPS what the matrix does in RAS."""
    import SimpleITK as sitk

    lps = _FLIP @ checked_matrix(matrix_ras, "The transform's matrix") @ _FLIP
    return sitk.AffineTransform(lps[:3, :3].ravel().tolist(), lps[:3, 3].tolist())


def matrix_of(transform: Any) -> np.ndarray:
    """The RAS matrix of a linear SimpleITK transform. Probing it serves every kind, centre and nesting alike."""
    if not transform.IsLinear():
        raise InputError(f"It holds a {transform.GetName()} that is not linear. Give a rigid or affine transform.")
    origin, *tips = (np.array(transform.TransformPoint(point.tolist())) for point in _PROBE_MM * np.eye(4, 3, -1))
    return checked_matrix(_FLIP @ affine((tips - origin).T / _PROBE_MM, origin) @ _FLIP, "The transform's matrix")


def write_itk_transform(transform: Any, path: FilePath) -> None:
    """Write any SimpleITK transform atomically."""
    import SimpleITK as sitk

    suffix = check_transform_name(path)
    with replacing(path) as draft, tempfile.TemporaryDirectory() as folder:
        # ITK's transform files need a plain name, and their writers do not report a full disk.
        plain = Path(folder, "transform" + suffix)
        try:
            with itk_name(plain) as name:
                sitk.WriteTransform(transform, name)
            read_itk_transform(plain)
        except (RuntimeError, InputError) as error:
            raise OSError(errno.EIO, f"Writing failed. Is the disk full? ({cause_of(error)})", str(draft)) from error
        shutil.copyfile(plain, draft)


def read_itk_transform(path: FilePath) -> Any:
    """The 3D SimpleITK transform in a file."""
    import SimpleITK as sitk

    source = existing(path)
    suffix = check_transform_name(source)
    with reading(source, ValueError), tempfile.TemporaryDirectory() as folder:
        content = source.read_bytes()
        if suffix in (".tfm", ".txt"):
            content = _checked_text(source.read_text("utf-8-sig", "replace")).encode("ascii", "replace")
        elif suffix == ".mat":
            _check_matlab(source)
        else:
            _check_hdf5(content)
        _check_kinds(content)
        plain = Path(folder, "transform" + suffix)
        plain.write_bytes(content)
        try:
            with itk_name(plain) as name:
                transform = sitk.ReadTransform(name)
        except RuntimeError as error:
            raise InputError(
                "The file is damaged or is not an ITK transform. Save it again from its source."
            ) from error
        if transform.GetDimension() != 3:
            raise InputError(f"The transform is {transform.GetDimension()}D. Give a 3D transform.")
        return transform.Downcast()


def _check_kinds(content: bytes) -> None:
    """Name what SimpleITK would call damage. It also reads only the first of several loose transforms."""
    # All three formats spell out their type names. Seeking the fixed end of a name is far quicker than its start.
    ends = (match.start() for match in _TYPE_NAME_END.finditer(content))
    kinds = [re.split(rb"\W", content[max(end - 40, 0) : end])[-1].decode() for end in ends]
    for kind in kinds:
        if kind.startswith("Inverse"):
            raise InputError("It holds a deformation that was inverted in Slicer. Invert it back and save it again.")
        if kind == "BSplineDeformable" or "Kernel" in kind:
            raise InputError(f"It holds a {kind}Transform, which cannot be used. Give a linear or B-spline transform.")
    if len(kinds) > 1 and "Composite" not in kinds:
        raise InputError("The file lists several transforms without saying how they combine. Save one, or a composite.")


def _checked_text(text: str) -> str:
    """ITK takes an incomplete text file for the identity."""
    kinds = re.findall(r"^\s*Transform\s*:\s*(\w+)", text, re.MULTILINE)
    if not kinds:
        raise InputError(
            "The file is not an ITK transform. A bare matrix or another program's parameters do not say which axes "
            "and direction they use; convert them to ITK's format first."
        )
    announced = len(re.findall(r"^#Transform\b", text, re.MULTILINE))
    parts = max(1, max(len(kinds), announced) - sum(kind.startswith("Composite") for kind in kinds))
    for name in ("Parameters", "FixedParameters"):
        lines = re.findall(rf"^\s*{name}\s*:(.*)", text, re.MULTILINE)
        if len(lines) < parts:
            raise InputError(f"The file is truncated: a line of {name} is missing. Copy it again.")
        # ITK stops silently at anything but a number, and ignores surplus ones.
        numbers = np.array(" ".join(lines).split(), float)
        if not np.isfinite(numbers).all():
            raise InputError("The transform holds NaN or infinite numbers.")
        if name == "Parameters" and len(kinds) == 1 and re.match("Affine.*_3_3", kinds[0]) and len(numbers) > 12:
            raise InputError(f"It has {len(numbers)} parameters. Give 12: the 3x3 matrix by rows, then the shift.")
    return "".join(f"{line.strip()}\n" for line in text.splitlines() if not line.lstrip().startswith("#"))


def _check_hdf5(content: bytes) -> None:
    """The HDF5 library fills the terminal with its call stack before it reports a truncated file."""
    if len(content) < 64 or not content.startswith(b"\x89HDF\r\n\x1a\n"):
        raise InputError("The file is truncated or is not HDF5. Save it again from its source.")
    start = {0: 40, 1: 44}.get(content[8], 28)  # Where each version of the superblock keeps the file's length.
    if len(content) < int.from_bytes(content[start : start + content[13 if content[8] < 2 else 9]], "little"):
        raise InputError("The file is truncated. Copy it again.")


def _check_matlab(path: Path) -> None:
    """ITK takes a truncated MATLAB file for the identity."""
    from scipy.io.matlab import MatReadError, loadmat

    try:
        complete = "fixed" in loadmat(path)
    except (MatReadError, ValueError, TypeError, IndexError):
        complete = False
    if not complete:
        raise InputError(
            "The file is truncated or is not an ITK transform. FSL's and SPM's .mat files must be converted first."
        )
