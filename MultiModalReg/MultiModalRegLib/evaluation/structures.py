"""How well the labelled structures of two scans agree, before and after a transform."""

from dataclasses import dataclass

import numpy as np

from ..compute.progress import Progress
from ..errors import InputError
from ..geometry.boxes import blank
from ..geometry.matrices import affine, map_points
from ..geometry.volume import Volume
from ..transforms.base import Transform
from .agreement import RegionAgreement, agreement
from .labels import Labelled


@dataclass(frozen=True)
class StructureAgreement:
    name: str
    """Its name or, without one, its label value."""
    before: RegionAgreement
    after: RegionAgreement


@dataclass(frozen=True)
class StructureErrors:
    each: tuple[StructureAgreement, ...]
    unpaired: tuple[str, ...]
    """The structures that only one scan has. They are not scored."""
    voxel_mm: float
    """The longest side of the voxels that were compared."""

    @property
    def mean(self) -> StructureAgreement:
        """Each figure's mean over the structures that have it."""
        before, after = ([getattr(structure, when) for structure in self.each] for when in ("before", "after"))
        return StructureAgreement("Mean", _mean(before), _mean(after))


def structure_errors(
    transform: Transform, fixed: Labelled, moving: Labelled, scan: Volume | None, device: str, progress: Progress
) -> StructureErrors:
    """Compare on the voxels of the fixed labels, extended over the fixed ``scan`` if they were cropped."""
    names, pairs, unpaired = _paired(fixed, moving)
    grid = fixed.grid if scan is None else _extended(fixed.grid, scan)
    progress(0, "Carrying the labels")
    ours = fixed.regions(grid, None, device)
    before, after = moving.regions(grid, None, device), moving.regions(grid, transform, device)
    each: list[StructureAgreement] = []
    for name, (own, other) in zip(names, pairs, strict=True):
        progress(0.2 + 0.8 * len(each) / len(pairs), "Comparing the labels")
        if (region := ours[own]) is None:
            unpaired.append(name)
        else:
            each.append(StructureAgreement(name, agreement(region, before[other]), agreement(region, after[other])))
        # Surfaces are kept while a region lives.
        ours[own] = before[other] = after[other] = None
    if not each:
        raise _outside()
    return StructureErrors(tuple(each), tuple(unpaired), float(grid.spacing_mm.max()))


def _paired(fixed: Labelled, moving: Labelled) -> tuple[list[str], list[tuple[int, int]], list[str]]:
    """The pairs' names and places, and the names left over. By name if both scans name all theirs, else by value."""
    by_name = all(fixed.names) and all(moving.names)
    keys = [[_plain(name) for name in side.names] if by_name else side.values for side in (fixed, moving)]
    for side, its_keys in zip(("fixed", "moving"), keys, strict=True):
        if len(set(its_keys)) < len(its_keys):
            raise InputError(f"Several {side} structures have the same name. Give each its own.")
    places = {key: index for index, key in enumerate(keys[1])}
    pairs = [(index, places[key]) for index, key in enumerate(keys[0]) if key in places]
    shown = [[name or value for name, value in zip(side.names, side.values, strict=True)] for side in (fixed, moving)]
    if not pairs:
        raise InputError(
            f"The labels share no {'name' if by_name else 'value'}: the fixed ones have {', '.join(shown[0][:8])} and "
            f"the moving ones {', '.join(shown[1][:8])}. Give matching structures the same.",
            public="The fixed and the moving labels share no structure.",
        )
    shared = {keys[0][own] for own, _ in pairs}
    unpaired = [name for side in (0, 1) for key, name in zip(keys[side], shown[side], strict=True) if key not in shared]
    return [shown[0][own] for own, _ in pairs], pairs, unpaired


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _extended(grid: Volume, scan: Volume) -> Volume:
    ijk = map_points(np.linalg.inv(grid.ijk_to_ras), scan.corners_ras)
    low, high = np.floor(ijk.min(axis=0) + 0.51).clip(max=0), np.maximum(np.ceil(ijk.max(axis=0) + 0.49), grid.size)
    if (ijk.max(axis=0) < 0).any() or (ijk.min(axis=0) > grid.size).any():
        raise _outside()
    return blank((high - low)[::-1], grid.ijk_to_ras @ affine(shift=low))


def _outside() -> InputError:
    return InputError(
        "The fixed labels lie outside the fixed scan. Do they belong to the moving one?",
        public="The fixed labels lie outside the fixed scan.",
    )


def _mean(agreements: list[RegionAgreement]) -> RegionAgreement:
    columns = np.ma.masked_invalid([(each.dice, each.mean_mm, each.p95_mm, each.max_mm) for each in agreements])
    return RegionAgreement(*columns.mean(axis=0).filled(np.nan).tolist())
