"""The kernel source, and its constants and structs as Python sees them, so that each is declared once."""

import re
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

_FOLDER = Path(__file__).with_name("kernels")
_FILES = (
    "device.cuh",
    "windows.cuh",
    "maths.cuh",
    "voxels.cuh",
    "pyramid.cu",
    "samples.cu",
    "measure.cuh",
    *sorted(path.name for path in _FOLDER.glob("measure_*.cuh")),
    "ascent.cuh",
    "optimise.cu",
    "field.cu",
    "warps.cu",
    "resample.cu",
    "symmetric.cuh",
    "nodes.cuh",
    "grids.cu",
    "blocks.cu",
    "matching.cu",
    "forces.cuh",
    "penalties.cuh",
    "deform.cu",
    "folds.cu",
    "two_samples.cuh",
    "classic.cu",
    "fans.cu",
    "compound.cu",
    "stacks.cu",
)
_SLOW_TO_COMPILE = ("optimise_shared", "optimise_alone", "deform")
_KERNEL = re.compile(r"^KERNEL\((\w+), (\w+)\)", re.MULTILINE)
_SCALARS = {"int": np.int32, "float": np.float32, "double": np.float64, "short": np.int16, "int64": np.int64}


@cache
def kernel_source() -> str:
    """All kernels as one translation unit."""
    return "".join(f'#line 1 "{name}"\n{(_FOLDER / name).read_text(encoding="utf-8")}' for name in _FILES)


def kernel_parts() -> list[list[str]]:
    """The kernels in groups that can be compiled at the same time."""
    slow = [[name] for name in kernel_arguments() if name in _SLOW_TO_COMPILE]
    rest = [name for name in kernel_arguments() if name not in _SLOW_TO_COMPILE]
    return [*slow, rest[::2], rest[1::2]]


def source_of(kernels: Collection[str]) -> str:
    """The source in which all other kernels are templates that nothing uses, so that the compiler skips them."""

    def kept(match: re.Match[str]) -> str:
        unused = f"template <int> INLINE void {match[1]}_team(const {match[2]}& args, int team, int round)"
        return match[0] if match[1] in kernels else unused

    return _KERNEL.sub(kept, kernel_source())


@cache
def kernel_arguments() -> dict[str, str]:
    """For each kernel, the name of the struct that it takes."""
    return dict(_KERNEL.findall(kernel_source()))


@cache
def constant(name: str) -> int:
    """The value of a ``constexpr int``."""
    (value,) = re.findall(rf"constexpr int {name} = (\d+);", kernel_source())
    return int(value)


@cache
def struct(name: str) -> np.dtype:
    """The layout of a struct that declares one field on each line. Pointers are addresses."""
    (body,) = re.findall(rf"^struct (?:alignas\(16\) )?{name} {{(.*?)^}};", kernel_source(), re.MULTILINE | re.DOTALL)
    fields = []
    for kind, pointer, field, extents in re.findall(
        r"^ +(?:const )?(\w+)(\*?) (\w+)((?:\[\w+\])*);", body, re.MULTILINE
    ):
        shape = tuple(int(n) if n.isdigit() else constant(n) for n in re.findall(r"\w+", extents))
        fields.append((field, np.uint64 if pointer else _SCALARS.get(kind) or struct(kind), shape))
    return np.dtype(fields, align=True)


def record(name: str, /, **fields: Any) -> np.ndarray:
    """One struct with the given fields, and zero in the others."""
    result = np.zeros((), struct(name))
    for field, value in fields.items():
        result[field] = value
    return result


def rows(matrix: np.ndarray) -> np.ndarray:
    """The 12 numbers by which kernels hold a 4x4 matrix. Takes stacks."""
    return matrix[..., :3, :].reshape(*matrix.shape[:-2], 12)


def matrix_of(numbers: np.ndarray) -> np.ndarray:
    """The inverse of ``rows``."""
    result = np.zeros((*numbers.shape[:-1], 4, 4))
    result[..., :3, :] = numbers.reshape(*numbers.shape[:-1], 3, 4)
    result[..., 3, 3] = 1
    return result
