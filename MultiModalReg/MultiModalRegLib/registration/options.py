"""The settings of a registration. The API, the command line and the panel all take them from here."""

import math
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from ..errors import InputError


@dataclass(frozen=True)
class Setting:
    """What one option accepts: any of ``choices`` and, if ``limits`` is given, any number between those two."""

    name: str
    default: str | float
    label: str
    help: str
    choices: tuple[str, ...] = ()
    limits: tuple[float, float] | None = None

    def checked(self, value: object) -> str | float:
        """The value as the option holds it. Numbers may come as text."""
        if isinstance(value, str) and value in self.choices:
            return value
        accepted = [repr(choice) for choice in self.choices]
        if self.limits:
            low, high = self.limits
            accepted.append("a number" if math.isinf(high) else f"a number from {low:g} to {high:g}")
            try:
                number = float(value) if isinstance(value, str | Real) and not isinstance(value, bool) else math.nan
            except ValueError:
                number = math.nan
            if low <= number <= high and math.isfinite(number):
                return number
        raise InputError(f"{self.name} must be {' or '.join(accepted)}, not {value!r}.")


def option(default: str | float, label: str, help: str, **accepts: Any) -> Any:
    return field(default=default, metadata={"label": label, "help": help, **accepts})


def _padding(side: str) -> Any:
    return option(
        "auto",
        f"{side.capitalize()} padding",
        f"The value of {side} voxels that were not measured. auto takes the declared value or detects one.",
        choices=("auto", "none"),
        limits=(-math.inf, math.inf),
    )


@dataclass(frozen=True)
class Options:
    """Keyword arguments of ``register``. ``SETTINGS`` describes each."""

    model: str = option(
        "rigid",
        "Model",
        "rigid turns and shifts; affine also scales and shears; deformable also bends.",
        choices=("rigid", "affine", "deformable"),
    )
    preset: str = option(
        "default",
        "Preset",
        "classic is the 2006 thesis's method as published, a baseline for research. It needs a near start.",
        choices=("default", "classic"),
    )
    metric: str = option(
        "auto",
        "Metric",
        "auto decides from the images. mi is Parzen mutual information and nmi its normalised form; "
        "lncc is local correlation; lc2 is for ultrasound against MR or CT. For scans of one kind, ssd and sad are "
        "squared and absolute differences and ncc is correlation; cr is the correlation ratio.",
        choices=("auto", "mi", "nmi", "lncc", "lc2", "ssd", "sad", "ncc", "cr"),
    )
    search: str = option(
        "auto",
        "Search",
        "global tries all poses; local only refines the start. auto is local with an initial transform, else global.",
        choices=("auto", "global", "local"),
    )
    node_spacing: str | float = option(
        "auto",
        "Node spacing",
        "For deformable: the distance between the finest grid's nodes, in mm. auto is about 1/22 of the smaller scan.",
        choices=("auto",),
        limits=(0.001, 10000),
    )
    stiffness: float = option(
        1.0,
        "Stiffness",
        "For deformable: how strongly bending is resisted. Higher is smoother.",
        limits=(0.01, 100),
    )
    bone: str = option(
        "free",
        "Bone",
        "For deformable: rigid keeps the bone of a CT from bending.",
        choices=("free", "rigid"),
    )
    fixed_padding: str | float = _padding("fixed")
    moving_padding: str | float = _padding("moving")
    device: str = option(
        "auto",
        "Device",
        "auto takes a usable NVIDIA GPU, else the CPU.",
        choices=("auto", "cpu", "cuda"),
    )

    def __post_init__(self) -> None:
        for name, setting in SETTINGS.items():
            object.__setattr__(self, name, setting.checked(getattr(self, name)))
        if self.model == "deformable" and self.metric in ("ssd", "sad", "ncc", "cr"):
            raise InputError(f"The metric {self.metric} serves the rigid and affine models. To bend, use lncc or mi.")


SETTINGS = {
    each.name: Setting(each.name, each.default, **each.metadata)  # type: ignore[arg-type]
    for each in fields(Options)
}


def options_of(settings: dict[str, Any]) -> Options:
    if unknown := sorted(settings.keys() - SETTINGS.keys()):
        raise InputError(f"There is no option {unknown[0]!r}. The options are {', '.join(SETTINGS)}.")
    return Options(**settings)
