"""ITK's three containers of transforms. Each holds a list of records: a type name and two rows of numbers."""

import re
import struct
import warnings
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...errors import InputError
from ..files import suffix_of
from .parts import MAX_NODES

MAX_TEXT_BYTES = 2**29
MAX_RECORDS = 256
_MOST_MATLAB_BYTES = _MOST_HEAP_BYTES = 2**16
_DEFLATE_RATIO = 1100  # No deflated stream unpacks to more.
_NUMBERS_AT_ONCE = 2**16
_HDF5_FAULTS = (OSError, LookupError, RuntimeError, TypeError, ValueError, AttributeError, OverflowError, struct.error)
_BLANK = re.compile(r"\s")


@dataclass(frozen=True, eq=False)
class ItkRecord:
    name: str
    """Such as ``AffineTransform_double_3_3``."""
    parameters: np.ndarray
    fixed_parameters: np.ndarray

    @property
    def kind(self) -> str:
        return self.name.partition("_")[0]


COMPOSITE = ItkRecord("CompositeTransform_double_3_3", np.empty(0), np.empty(0))


def read_records(path: Path) -> list[ItkRecord]:
    suffix = suffix_of(path)
    if suffix in (".h5", ".hdf5"):
        return read_hdf5(path)
    return read_matlab(path) if suffix == ".mat" else records_in(read_text(path))


def write_records(records: list[ItkRecord], path: Path, suffix: str) -> None:
    if suffix in (".h5", ".hdf5"):
        _write_hdf5(records, path)
    elif suffix == ".mat":
        _write_matlab(*records, path=path)
    else:
        write_text(records, path)


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"A transform in text may have up to {MAX_TEXT_BYTES >> 20} MB. Save it as .h5.")
    return path.read_text("utf-8-sig", "replace")


def numbers_in(text: str) -> np.ndarray:
    """The numbers between blanks. Piece by piece, since a Python string for each would take far more memory."""
    pieces, start = [np.empty(0)], 0
    while start < len(text):
        blank = _BLANK.search(text, start + _NUMBERS_AT_ONCE)
        end = blank.end() if blank else len(text)
        try:
            pieces.append(np.array(text[start:end].split(), np.float64))
        except ValueError as error:
            raise InputError(f"A list of numbers is damaged: {str(error)[:80]}.") from None
        start = end
    return np.concatenate(pieces)


def records_in(text: str) -> list[ItkRecord]:
    """ITK itself takes an incomplete text file for the identity."""
    entries: list[dict[str, str]] = []
    for match in re.finditer(r"^[ \t]*(Transform|Parameters|FixedParameters)[ \t]*:(.*)", text, re.MULTILINE):
        if match[1] == "Transform":
            _check_count(len(entries) + 1)
            entries.append({})
        if entries:
            entries[-1][match[1]] = match[2].strip()
    if not entries:
        raise InputError("The file is not an ITK transform. Save it again from its source.")
    if len(re.findall(r"^#Transform\b", text, re.MULTILINE)) > len(entries):
        raise InputError("The file is truncated: a transform is missing. Copy it again.")
    return [_text_record(entry) for entry in entries]


def _text_record(entry: dict[str, str]) -> ItkRecord:
    if entry["Transform"].startswith(COMPOSITE.kind):
        return ItkRecord(entry["Transform"], COMPOSITE.parameters, COMPOSITE.fixed_parameters)
    for name in ("Parameters", "FixedParameters"):
        if name not in entry:
            raise InputError(f"The file is truncated: a line of {name} is missing. Copy it again.")
    return ItkRecord(entry["Transform"], numbers_in(entry["Parameters"]), numbers_in(entry["FixedParameters"]))


def write_text(records: list[ItkRecord], path: Path) -> None:
    with path.open("w", encoding="ascii", errors="replace", newline="\n") as file:
        file.write("#Insight Transform File V1.0\n")
        for number, record in enumerate(records):
            file.write(f"#Transform {number}\nTransform: {record.name}\n")
            if record is COMPOSITE:
                continue
            for name, numbers in (("Parameters", record.parameters), ("FixedParameters", record.fixed_parameters)):
                file.write(f"{name}:")
                pattern = " %.9g" if numbers.dtype == np.float32 else " %.17g"
                for first in range(0, len(numbers), _NUMBERS_AT_ONCE):
                    some = tuple(numbers[first : first + _NUMBERS_AT_ONCE].tolist())
                    file.write(pattern * len(some) % some)
                file.write("\n")


def read_hdf5(path: Path) -> list[ItkRecord]:
    import h5py

    with path.open("rb") as stream:  # Given a stream, HDF5 takes no lock and follows no link to another file.
        try:
            with h5py.File(stream) as file:
                if "TransformGroup" not in file:
                    raise InputError("The file is HDF5, but not an ITK transform.")
                groups = file["TransformGroup"]
                _check_count(len(groups))
                return [_hdf5_record(groups[str(number)], stream) for number in range(len(groups))]
        except InputError:
            raise
        except _HDF5_FAULTS as error:
            raise InputError("The file is truncated, damaged or not HDF5. Save it again from its source.") from error


def _hdf5_record(group: Any, stream: IO[bytes]) -> ItkRecord:
    _check_heap(group["TransformType"], stream)
    name = np.ravel(_content(group["TransformType"]))[0].decode("ascii", "replace")
    if name.startswith(COMPOSITE.kind):
        return ItkRecord(name, COMPOSITE.parameters, COMPOSITE.fixed_parameters)
    prefix = "Transform" if "TransformParameters" in group else "Tranform"  # as ITK spelled it until 4.13
    parameters, fixed = (np.ravel(_content(group[prefix + end])) for end in ("Parameters", "FixedParameters"))
    return ItkRecord(name, parameters.astype(np.result_type(parameters, np.float32), copy=False), fixed.astype(float))


def _check_heap(text: Any, stream: IO[bytes]) -> None:
    """HDF5 keeps strings in a heap, and never returns from one that has an entry of no length."""
    if text.dtype.kind != "O":
        return
    if text.size != 1 or text.id.get_offset() is None:
        raise ValueError("the type's name is not one plain string")
    stream.seek(text.id.get_offset())
    _, address = struct.unpack("<IQ", stream.read(12))
    stream.seek(address)
    heap = stream.read(_MOST_HEAP_BYTES)
    place, (end,) = 16, struct.unpack_from("<Q", heap, 8)
    while place + 16 <= end:
        index, length = struct.unpack_from("<H6xQ", heap, place)
        if not index and length < 16:
            raise ValueError("its heap is damaged")
        place += 16 + (length + 7) // 8 * 8 if index else length


def _content(dataset: Any) -> np.ndarray:
    if dataset.size > 3 * MAX_NODES:
        raise InputError(f"It holds {dataset.size:,} numbers; the limit is {3 * MAX_NODES:,}. Use a coarser grid.")
    stored = min(dataset.id.get_storage_size(), dataset.file.id.get_filesize())
    if dataset.external or dataset.is_virtual or dataset.nbytes > _DEFLATE_RATIO * stored:
        raise InputError("The file claims more numbers than it holds. Save it again from its source.")
    is_field = dataset.size > _NUMBERS_AT_ONCE and dataset.dtype.kind == "f"
    return dataset.astype(np.float32)[()] if is_field else dataset[()]


def _write_hdf5(records: list[ItkRecord], path: Path) -> None:
    import h5py

    text = h5py.string_dtype("ascii")
    with path.open("w+b") as stream, h5py.File(stream, "w") as file:
        for number, record in enumerate(records):
            group = file.create_group(f"TransformGroup/{number}")
            group.create_dataset("TransformType", data=[record.name], dtype=text)
            if record is not COMPOSITE:
                # ITK widens single precision as it reads, so a lattice takes half the space.
                group["TransformParameters"] = record.parameters
                group["TransformFixedParameters"] = record.fixed_parameters


def read_matlab(path: Path) -> list[ItkRecord]:
    """ITK itself takes a truncated MATLAB file for the identity."""
    from scipy.io.matlab import MatReadError, loadmat, matfile_version

    with path.open("rb") as file:
        stream = BytesIO(file.read(_MOST_MATLAB_BYTES))
    try:
        with warnings.catch_warnings(action="error", category=UserWarning):  # scipy only warns of a wrong byte order.
            variables = loadmat(stream) if matfile_version(stream)[0] == 0 else {}
        fixed = variables.pop("fixed")
        ((name, parameters),) = variables.items()
        return [ItkRecord(name, np.ravel(parameters).astype(float), np.ravel(fixed).astype(float))]
    except (MatReadError, UserWarning, ValueError, TypeError, LookupError, OverflowError, MemoryError) as error:
        raise InputError(
            "The file is truncated or is not an ITK transform. SPM's .mat files must be converted first."
        ) from error


def _write_matlab(record: ItkRecord, *, path: Path) -> None:
    from scipy.io import savemat

    with path.open("wb") as file:
        savemat(file, {record.name: record.parameters, "fixed": record.fixed_parameters}, format="4", oned_as="column")


def _check_count(count: int) -> None:
    if count > MAX_RECORDS:
        raise InputError(f"It chains more than {MAX_RECORDS} transforms. Convert them to one field first.")
