"""What structure sets and segmentations have in common: their tags, and the slices of their scan."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from ...geometry.matrices import map_points
from ...geometry.structures import Code, Structure
from ...geometry.volume import Volume
from .objects import item, text
from .source import Source, detached


def slice_numbers(scan: Volume, source: Source) -> np.ndarray:
    """Where the slices that were scanned lie among those of a scan's grid."""
    return map_points(np.linalg.inv(scan.ijk_to_ras), [each.position_ras for each in source.slices])[:, 2]


def has_even_slices(scan: Volume, source: Source) -> bool:
    numbers = slice_numbers(scan, source)
    return bool(len(numbers) == scan.size[2] and np.abs(numbers - np.arange(len(numbers))).max() <= 0.1)


def items_of(dataset: Dataset, keyword: str) -> list[Dataset]:
    return list(dataset.get(keyword) or ())


def text_of(dataset: Dataset, keyword: str) -> str:
    """A backslash in a name splits it into several values."""
    value = dataset.get(keyword) or ""
    return ("\\".join(map(str, value)) if isinstance(value, MultiValue) else str(value)).strip()


def codes_of(dataset: Dataset, type_keyword: str) -> tuple[Code, Code] | None:
    entries = [items_of(dataset, keyword) for keyword in ("SegmentedPropertyCategoryCodeSequence", type_keyword)]
    if not all(entries):
        return None
    category, kind = (
        Code(*(text_of(found[0], keyword) for keyword in ("CodingSchemeDesignator", "CodeValue", "CodeMeaning")))
        for found in entries
    )
    return (category, kind) if all(category) and all(kind) else None


def coded(entry: Code) -> list[Dataset]:
    value = {"CodeValue" if len(entry.value) <= 16 else "LongCodeValue": entry.value}
    return [item(**value, CodingSchemeDesignator=text(entry.scheme, 16), CodeMeaning=text(entry.meaning))]


def details_of(datasets: Iterable[Dataset], keywords: Iterable[str]) -> Dataset:
    """Those tags that are worth repeating in a new object."""
    details = Dataset()
    for dataset in datasets:
        for keyword in keywords:
            with suppress(Exception):  # A malformed remark is no reason to refuse a structure.
                if value := dataset.get(keyword):
                    setattr(details, keyword, detached(value))
    return details


def repeated(structure: Structure, keywords: Iterable[str]) -> dict[str, Any]:
    """Those of the tags that the structure's own file gave."""
    details = structure.details if isinstance(structure.details, Dataset) else Dataset()
    return {keyword: copy.deepcopy(details[keyword].value) for keyword in keywords if keyword in details}
