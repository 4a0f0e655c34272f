"""Sorting frames into stacks, each of one series, orientation, echo and time point."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..files import reading
from .frames import Frame, normal_of
from .slices import lattice_size

_SAME_PLACE_PIXELS = 0.05
_SPARSEST_LATTICE = 1.3
_FEWEST_LONE_SLICES = 3

# Frames that differ in one of these are different images, even where they would fit together.
_CONTRASTS = (
    ("series", "SeriesNumber"),
    ("frame of reference", "FrameOfReferenceUID"),
    ("data", "DataType"),
    ("echo", "EchoNumbers"),
    ("echo time", "EffectiveEchoTime"),
    ("component", "ComplexImageComponent"),
    ("time point", "TemporalPositionIdentifier"),
    ("time point", "TemporalPositionIndex"),
)
# The doses of a plan and of its beams share one series.
_DOSES = (("sum of", "DoseSummationType"), ("instance", "SOPInstanceUID"))
# These can also vary within one volume, so they only separate frames that compete for the same space.
_HINTS = (
    ("type", "FrameType"),
    ("type", "ImageType"),
    ("echo time", "EchoTime"),
    ("b-value", "DiffusionBValue"),
    ("stack", "StackID"),
    ("acquisition", "AcquisitionNumber"),
    ("acquisition", "FrameAcquisitionNumber"),
    ("trigger time", "TriggerTime"),
    ("trigger time", "NominalCardiacTriggerDelayTime"),
    ("frame time", "FrameReferenceTime"),
    ("time", "AcquisitionTime"),
)


@dataclass(frozen=True, eq=False)
class Stack:
    frames: list[Frame]
    """In order along the slice normal."""
    series_uid: str
    traits: tuple[str, ...] = ()
    """What sets it apart from the other stacks of its series."""
    damage: InputError | None = None
    """The fault of a file of this series, which could be one of its slices."""
    copies: set[Path] = field(default_factory=set)
    """Files that repeat one of its frames."""

    @property
    def paths(self) -> set[Path]:
        return {frame.file.path for frame in self.frames} | self.copies

    @cached_property
    def heights_mm(self) -> np.ndarray:
        """Where the frames lie along the slice normal."""
        return _heights(self.frames)

    @cached_property
    def repeated(self) -> np.ndarray:
        """Which frames lie in the same place as the one before."""
        return _repeated(self.frames)

    @property
    def is_scan(self) -> bool:
        """False for single slices, scouts, doses and pictures that have no place in the patient."""
        if not self.frames:
            return True
        first = self.frames[0]
        if first.get("Modality") == "RTDOSE":
            return False
        return not self.repeated[1:].all() and first.oriented and "LOCALIZER" not in (first.get("ImageType") or ())

    @property
    def description(self) -> str:
        if not self.frames:
            return f"unreadable: {self.damage}"
        first = self.frames[0]
        name = " ".join(str(first.get(keyword) or "") for keyword in ("Modality", "SeriesDescription", "SeriesDate"))
        text = ", ".join(
            [" ".join(name.split()), f"{first.shape[1]}x{first.shape[0]}x{(~self.repeated).sum()}", *self.traits]
        )
        return "".join(letter if letter.isprintable() else " " for letter in text)


def sort_into_stacks(frames: list[Frame], damaged: dict[str, InputError]) -> dict[str, Stack]:
    """Stacks by key: the series number, followed by ``.1``, ``.2`` and so on where several share it."""
    numbered: dict[int, list[Stack]] = defaultdict(list)
    series = _grouped(frames, lambda frame: frame.file.series_uid)
    damaged = dict(damaged)
    _join_lone_slices(series, damaged)
    for uid in sorted(map(str, series)):
        with reading(series[uid][0].file.path.parent, ValueError, TypeError):
            originals = _grouped(series[uid], _identity)
            copies = {group[0]: {frame.file.path for frame in group[1:]} for group in originals.values()}
            for parallel in _by_geometry(sorted(copies, key=_acquisition_order)):
                for traits, part in _separated(parallel):
                    ordered = [part[n] for n in np.argsort(_heights(part), kind="stable")]
                    stack = Stack(ordered, uid, traits, damaged.get(uid), set().union(*map(copies.__getitem__, part)))
                    numbered[int(part[0].get("SeriesNumber") or 0)].append(stack)
    for uid in sorted(damaged.keys() - series.keys()):
        numbered[0].append(Stack([], uid, damage=damaged[uid]))
    # All of one width, since a spreadsheet turns 6.10 into 6.1, which must not name another volume.
    return {
        f"{number}.{n:0{len(str(len(stacks)))}}" if len(stacks) > 1 else str(number): stack
        for number, stacks in sorted(numbered.items())
        for n, stack in enumerate(stacks, 1)
    }


def _join_lone_slices(series: dict[Hashable, list[Frame]], damaged: dict[str, InputError]) -> None:
    """Undo what some anonymisers do: they give each slice a series UID of its own."""
    lone = [frames[0] for frames in series.values() if len(frames) == 1 and frames[0].oriented]
    for alike in _grouped(lone, lambda frame: frame.file.series_traits).values():
        for frames in _by_geometry(alike):
            places_mm = np.sort(_heights(frames))[~_repeated(frames)]
            if len(places_mm) < _FEWEST_LONE_SLICES or not _interlock(places_mm):
                continue
            uids = [frame.file.series_uid for frame in frames]
            # An unreadable file that is alone in its series could be one of these slices.
            for uid in sorted(damaged.keys() - series.keys()):
                damaged[min(uids)] = damaged.pop(uid)
            for uid in uids:
                del series[uid]
            series[min(uids)] = frames


def _repeated(frames: list[Frame]) -> np.ndarray:
    """In order of height, whether each frame is where the one before is, to within the rounding of position tags."""
    pixel_mm = np.linalg.norm(frames[0].steps, axis=1).min()
    return np.diff(np.sort(_heights(frames)), prepend=-np.inf) < _SAME_PLACE_PIXELS * pixel_mm


def _grouped(frames: Iterable[Frame], key: Callable[[Frame], Hashable]) -> dict[Hashable, list[Frame]]:
    groups = defaultdict(list)
    for frame in frames:
        groups[key(frame)].append(frame)
    return groups


def _identity(frame: Frame) -> Hashable:
    """Equal for copies of one file. The UID alone will not do, as some anonymisers give all files the same."""
    uid = frame.get("SOPInstanceUID") or frame.file.path
    return uid, frame.get("InstanceNumber"), frame.index, frame.position.tobytes()


def _acquisition_order(frame: Frame) -> tuple[int, str, int]:
    return int(frame.get("InstanceNumber") or 0), str(frame.get("SOPInstanceUID")), frame.index


def _heights(frames: list[Frame]) -> np.ndarray:
    return np.array([frame.position for frame in frames]) @ normal_of(frames[0].steps)


def _by_geometry(frames: list[Frame]) -> list[list[Frame]]:
    """Groups whose pixel grids agree to a tenth of a pixel at the far corner."""
    groups: list[list[Frame]] = []
    for frame in frames:
        tolerance = 0.1 * np.abs(frame.steps).max() / max(frame.shape)
        for group in groups:
            if group[0].shape == frame.shape and np.abs(group[0].steps - frame.steps).max() <= tolerance:
                group.append(frame)
                break
        else:
            groups.append([frame])
    return groups


def _separated(frames: list[Frame]) -> list[tuple[tuple[str, ...], list[Frame]]]:
    """Parallel frames of one series as volumes, each with the traits that tell it from the others."""
    heights = _heights(frames)
    repeated = _repeated(frames)
    crowded = repeated.any()
    contrasts = _CONTRASTS + (_DOSES if frames[0].get("Modality") == "RTDOSE" else ())
    for label, keyword in contrasts + (_HINTS if crowded or not _interlock(np.sort(heights)) else ()):
        parts = _grouped(frames, lambda frame: _text(frame.get(keyword)))  # noqa: B023
        if len(parts) in (1, len(frames)):
            continue
        groups = list(parts.values())
        if (label, keyword) in contrasts or _compete(groups) or (crowded and _untangled(groups)):
            return [
                ((f"{label} {value}", *traits), volume)
                for value, part in parts.items()
                for traits, volume in _separated(part)
            ]
    if not crowded or repeated[1:].all():
        return [((), frames)]

    # Nothing but the instance numbers is left. They are trusted only if every place was scanned equally often.
    order = np.argsort(heights)
    places = np.empty(len(frames), int)
    places[order] = np.cumsum(~repeated)
    numbers = {(frame.get("InstanceNumber"), frame.index) for frame in frames}
    if len(set(Counter(places).values())) > 1 or len(numbers) < len(frames):
        return [((), frames)]
    visits = np.argsort(places, kind="stable").reshape(places.max(), -1).T
    return [((f"repeat {n}",), [frames[index] for index in visit]) for n, visit in enumerate(visits, 1)]


def _interlock(heights_mm: np.ndarray) -> bool:
    """Whether sorted, distinct heights fill most of one even lattice, as interleaved acquisitions of a volume do."""
    count = len(heights_mm)
    return count < 2 or lattice_size(heights_mm, range(count, int(_SPARSEST_LATTICE * count) + 1)) is not None


def _untangled(parts: list[list[Frame]]) -> bool:
    """Whether each part is a stack without two frames in one place, as the stations of a long scan are."""
    return all(len(part) > 2 and not _repeated(part).any() for part in parts)


def _compete(parts: list[list[Frame]]) -> bool:
    """Whether each part is a stack that lies mostly within the range of the longest one."""
    ranges = np.array([(heights.min(), heights.max()) for heights in map(_heights, parts)])
    lengths = ranges[:, 1] - ranges[:, 0]
    low, high = ranges[lengths.argmax()]
    return bool((np.minimum(ranges[:, 1], high) - np.maximum(ranges[:, 0], low) > lengths / 2).all() and lengths.all())


def _text(value: object) -> str:
    return "/".join(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else str(value)
