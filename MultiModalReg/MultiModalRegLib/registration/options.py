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


def _modality(side: str) -> Any:
    codes = ("CT", "MR", "PT", "NM", "US")
    return option(
        "auto",
        f"{side.capitalize()} modality",
        f"What kind of scan the {side} volume is: PT is PET, NM is SPECT and US is ultrasound. "
        "auto takes what the file declares, or else guesses from the voxels.",
        choices=("auto", *codes),
        aliases={code.lower(): code for code in codes} | {"mri": "MR", "pet": "PT", "spect": "NM", "ultrasound": "US"},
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
    subjects: str = option(
        "same",
        "Subjects",
        "same is one subject, scanned twice. different is two subjects, or one and a template: "
        "differences of size and shape are then expected.",
        choices=("same", "different"),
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
        "How the match is measured. auto decides from the images; "
        + "; ".join(f"{name} is {each.meaning}" for name, each in METRICS.items())
        + ".",
        choices=("auto", *METRICS),
    )
    search: str = option(
        "auto",
        "Search",
        "global tries all poses; local only refines the start. "
        "auto is local with an initial transform or landmarks, else global.",
        choices=("auto", "global", "local"),
    )
    max_shift_mm: str | float = option(
        "none",
        "Largest shift",
        "How far, in mm, the centre of the smaller scan may move from the start. It bounds the linear part.",
        choices=("none",),
        limits=(0, math.inf),
    )
    max_turn_degrees: str | float = option(
        "none",
        "Largest turn",
        "By how many degrees the moving scan may turn from the start. It bounds the linear part; 0 allows no turn.",
        choices=("none",),
        limits=(0, 180),
    )
    node_spacing: str | float = option(
        "auto",
        "Node spacing",
        "For the deformable model: the distance between the finest grid's nodes, in mm. auto is two voxels for one "
        "contrast or two subjects, four for two contrasts, and more for large scans, PET and ultrasound.",
        choices=("auto",),
        limits=(0.001, 10000),
    )
    stiffness: float = option(
        1.0,
        "Stiffness",
        "For the deformable model: how strongly bending is resisted, from 0.01 to 100. Higher is smoother.",
        limits=(0.01, 100),
    )
    bone: str = option(
        "free",
        "Bone",
        "For the deformable model: rigid keeps the bone of a CT from bending.",
        choices=("free", "rigid"),
    )
    fixed_modality: str = _modality("fixed")
    moving_modality: str = _modality("moving")
    fixed_padding: str | float = _padding("fixed")
    moving_padding: str | float = _padding("moving")
    device: str = option(
        "auto",
        "Device",
        "Where to compute. auto takes a usable NVIDIA GPU, else the CPU.",
        choices=("auto", "cpu", "cuda"),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model == "deformable" and self.metric != "auto" and not METRICS[self.metric].deforms:
            raise InputError(f"The metric {self.metric} serves the rigid and affine models. To bend, use lncc or mi.")


SETTINGS: dict[str, Setting] = Options.settings()
