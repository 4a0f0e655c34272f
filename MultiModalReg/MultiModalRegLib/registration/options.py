"""The settings of a registration. The API, the command line and the panel all take them from here."""

import math
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..measures.measures import METRICS
from .settings import CheckedOptions, Setting, option


def _padding(side: str) -> Any:
    return option(
        "auto",
        f"{side.capitalize()} padding",
        f"The value of {side} voxels that were not measured. auto takes the declared value or detects one.",
        choices=("auto", "none"),
        limits=(-math.inf, math.inf),
    )


@dataclass(frozen=True)
class Options(CheckedOptions):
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
        "auto decides from the images; "
        + "; ".join(f"{name} is {each.meaning}" for name, each in METRICS.items())
        + ".",
        choices=("auto", *METRICS),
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
        super().__post_init__()
        if self.model == "deformable" and self.metric != "auto" and not METRICS[self.metric].deforms:
            raise InputError(f"The metric {self.metric} serves the rigid and affine models. To bend, use lncc or mi.")


SETTINGS: dict[str, Setting] = Options.settings()
