"""Named regions that may overlap, as a structure set or a segmentation holds them."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .boxes import blank, box_around, box_of, grid_in, index_of, shared_box
from .contours import Contours
from .headers import mask_doubts
from .matrices import affine, map_points
from .polygons import FULL
from .slabs import MOST_PLANES, even_planes
from .volume import Volume, checked_volume

MOST_STRUCTURES = 10_000
_PIXEL_MM, _FEWEST_PIXELS, _MOST_VOXELS = 0.25, 128, 1 << 26
_MOST_LISTED = 60
_OTHER_FRAME = "Its structures were drawn in another frame of reference than its scan's. Do they belong to this scan?"

Colour = tuple[int, int, int]


class Code(NamedTuple):
    scheme: str
    value: str
    meaning: str


@dataclass(frozen=True, eq=False, repr=False)
class Structure:
    name: str
    number: int
    region: Volume | Contours | None
    """None if it has no volume. Voxels are booleans or, where they are fractions, shares of ``FULL``."""
    _: KW_ONLY
    colour: Colour | None = None
    """Red, green and blue, from 0 to 255."""
    lines: tuple[np.ndarray, ...] = ()
    """The RAS points of each of its open contours. A marked point is a line of one."""
    codes: tuple[Code, Code] | None = None
    """What it is in a terminology: its category and its type."""
    details: object = None
    """What else its file says of it, for a file of the same format to repeat."""
    frame: str = ""
    """DICOM's frame of reference; empty when unknown."""
    fault: str = ""
    """Why it cannot be used, which does not keep the others of its file from being used."""

    def __repr__(self) -> str:
        return f"<Structure {self.number}: {self.name}>"

    @property
    def fractional(self) -> bool:
        return isinstance(self.region, Volume) and self.region.array.dtype != bool

    @cached_property
    def volume_ml(self) -> float:
        if isinstance(self.region, Volume):
            return float(np.count_nonzero(_inside(self.region)) * abs(np.linalg.det(self.region.ijk_to_ras)) / 1000)
        return 0.0 if self.region is None else self.region.volume_mm3 / 1000

    def on(self, grid: Volume) -> tuple[np.ndarray, np.ndarray] | None:
        """A box of a grid, and which of its voxels have their centre inside. None if it misses the grid."""
        region = self.region
        if region is None or (box := box_around(region.corners_ras, grid)) is None:
            return None
        part = grid_in(grid, box)
        if isinstance(region, Contours):
            if (inside := region.centres_inside(part)) is not None:
                return box, inside
            region = region.cover()
        if (place := box_of(part, region)) is not None and place.min() >= 0 and (place[1] <= region.size).all():
            return box, _inside(region)[index_of(place)]
        from scipy.ndimage import affine_transform

        to_region = np.linalg.solve(region.ijk_to_ras, part.ijk_to_ras)[np.ix_([2, 1, 0, 3], [2, 1, 0, 3])]
        marks = _inside(region).view(np.uint8)
        return box, affine_transform(marks, to_region, 0, part.array.shape, order=0, mode="grid-constant").view(bool)


@dataclass(frozen=True, eq=False, repr=False)
class Structures(Sequence[Structure]):
    """The structures of one file, in its order."""

    members: tuple[Structure, ...]
    _: KW_ONLY
    format: str = ""
    """``RTSTRUCT`` or ``SEG`` if they come from such a DICOM object."""
    grid: Volume | None = None
    """The grid of their voxels, or the scan that they were carried to."""
    label: str = ""
    """What their file calls them all."""

    def __repr__(self) -> str:
        return f"<Structures: {', '.join(self.names)}>"

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Structure]:
        return iter(self.members)

    def __getitem__(self, key: int | str) -> Structure:  # type: ignore[override]
        """The structure at a position, or of a name."""
        return self._named(key) if isinstance(key, str) else self.members[key]

    def __contains__(self, item: object) -> bool:
        return item in self.names or item in self.members

    @property
    def names(self) -> list[str]:
        return [structure.name for structure in self]

    def select(self, *names: str) -> "Structures":
        """Those of the given names or numbers, or all if none is given. One text may list several, with semicolons."""
        chosen = [self._named(part) for text in names for part in self._parts(str(text))] if names else self.members
        for structure in chosen:
            if structure.fault:
                raise InputError(f"{structure.name!r} cannot be used: {structure.fault}. Choose others by name.")
        if len({structure.frame for structure in chosen if structure.frame}) > 1:
            raise InputError("The structures belong to scans in different frames of reference. Choose them by name.")
        return replace(self, members=tuple(filter(set(chosen).__contains__, self)))

    def mask(self, *names: str, like: Volume | None = None) -> Volume:
        """The voxels whose centre is in any of the named structures, or in any at all, on the grid of ``like``."""
        chosen = self.select(*names)
        if all(structure.region is None for structure in chosen):
            what = "only points or lines" if any(structure.lines for structure in chosen) else "nothing"
            message = f"There is {what} in {_listing(chosen)}, so it makes no mask. Choose another structure."
            raise InputError(message, public="The chosen structure has no volume.")
        grid = chosen._grid(like)
        voxels = np.zeros(grid.array.shape, bool)
        for box, inside in filter(None, (structure.on(grid) for structure in chosen)):
            voxels[index_of(box)] |= inside
        frames = {getattr(grid.source, "frame", ""), *(structure.frame for structure in chosen)} - {""}
        return self._labels_on(grid, voxels, (_OTHER_FRAME,) * (len(frames) > 1))

    def labels(self, like: Volume | None = None) -> Volume:
        """A label map with each structure's number. Where structures overlap, the smaller one shows."""
        grid = self.select()._grid(like)
        voxels = np.zeros(grid.array.shape, np.min_scalar_type(max((each.number for each in self), default=0)))
        parts = [(structure.number, *part) for structure in self if (part := structure.on(grid))]
        for number, box, inside in sorted(parts, key=lambda part: -np.count_nonzero(part[2])):
            np.copyto(voxels[index_of(box)], number, where=inside)
        return self._labels_on(grid, voxels)

    def layers(self, preferred: Sequence[int] | None = None) -> list[int]:
        """For each structure a layer in which it overlaps no other. Regions must be voxels of ``grid``."""
        grid = self._grid(None)
        parts = [structure.on(grid) for structure in self]
        boxes = np.array([part[0] if part else np.zeros((2, 3), int) for part in parts]).reshape(-1, 2, 3)
        layers = np.array(preferred or [0] * len(parts), int)
        for index, part in enumerate(parts):
            near = ((boxes[:index, 0] < boxes[index, 1]) & (boxes[:index, 1] > boxes[index, 0])).all(axis=1)
            while any(_overlap(part, parts[n]) for n in np.flatnonzero(near & (layers[:index] == layers[index]))):
                layers[index] += 1
        return np.unique(layers, return_inverse=True)[1].tolist()

    def _grid(self, like: Volume | None) -> Volume:
        if like is not None:
            return checked_volume(like, "reference volume")
        return self.grid or _grid_around([each.region for each in self if each.region is not None])

    def _labels_on(self, grid: Volume, voxels: np.ndarray, doubts: tuple[str, ...] = ()) -> Volume:
        if self.grid is not None:
            doubts += self.grid.doubts if grid is self.grid else mask_doubts(grid, self.grid)
        return Volume(voxels, grid.ijk_to_ras, kind="labels", oriented=grid.oriented, forms=grid.forms, doubts=doubts)

    def _parts(self, text: str) -> list[str]:
        if any(plain_name(text) == plain_name(name) for name in self.names):
            return [text]
        return [part for part in re.split(r"[;|\r\n]", text) if part.strip()] or [text]

    def _named(self, name: str) -> Structure:
        found = (
            [structure for structure in self if structure.name == name]
            or [structure for structure in self if plain_name(structure.name) == plain_name(name)]
            or [structure for structure in self if str(structure.number) == name.strip().removeprefix("#")]
        )
        if len(found) > 1:
            message = f"Several structures are called {name!r}. Choose one by its number: {_listing(found)}."
            raise InputError(message, public="Several of its structures have the given name.")
        if not found:
            message = f"There is no structure {name.strip()!r}. Choose from: {_listing(self)}."
            raise InputError(message, public="It has no structure of the given name.")
        return found[0]


def checked_structures(structures: object) -> Structures:
    if not isinstance(structures, Structures):
        raise InputError(f"Give the structures that read_structures returns, not {type(structures).__name__}.")
    return structures


def _inside(region: Volume) -> np.ndarray:
    return region.array if region.array.dtype == bool else region.array > FULL // 2


def _overlap(first: tuple[np.ndarray, np.ndarray] | None, second: tuple[np.ndarray, np.ndarray] | None) -> bool:
    if first is None or second is None or (box := shared_box(first[0], second[0])) is None:
        return False
    return bool((first[1][index_of(box - first[0][0])] & second[1][index_of(box - second[0][0])]).any())


def _grid_around(regions: Sequence[Volume | Contours]) -> Volume:
    """A grid that holds all regions, with the slices of the one that has the most."""
    if not regions:
        raise InputError("None of its structures has a volume: they are empty, or are points or lines.")
    corners = np.concatenate([region.corners_ras for region in regions])
    stacks = [region for region in regions if isinstance(region, Contours)]
    if stacks:
        longest = max(stacks, key=lambda stack: len(stack.slabs))
        first, step, _ = even_planes(longest.slabs)
        extent = np.ptp(map_points(np.linalg.inv(longest.to_ras), corners), axis=0)
        step, width = max(step, extent[2] / MOST_PLANES), extent[:2].max()
        pixel = max(min(_PIXEL_MM, width / _FEWEST_PIXELS), width * np.sqrt((extent[2] / step + 3) / _MOST_VOXELS))
        to_ras = longest.to_ras @ affine(np.diag([pixel, pixel, step]), (0, 0, first))
    else:
        to_ras = regions[0].ijk_to_ras  # type: ignore[union-attr]
    ijk = map_points(np.linalg.inv(to_ras), corners)
    low, high = np.floor(ijk.min(axis=0) + 0.501) - 1, np.ceil(ijk.max(axis=0) + 0.499) + 1
    return blank((high - low)[::-1], to_ras @ affine(shift=low))


def plain_name(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _listing(structures: Sequence[Structure]) -> str:
    entries = [f"#{structure.number} {structure.name!r}" for structure in structures]
    if len(entries) > _MOST_LISTED:
        entries[_MOST_LISTED:] = [f"and {len(entries) - _MOST_LISTED} more, which 'multimodalreg structures' lists"]
    return ", ".join(entries) or "none"
