"""The published constants."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real

from ..errors import InputError

LEVELS = 5
MAX_SAMPLES = 1 << 16
_MAX_STEPS = 10000


@dataclass(frozen=True)
class ClassicConstants:
    """Sections 7.1 and 7.2. Variances are in squared greys; rates turn a derivative into millimetres or radians."""

    rigid_samples: int = 2048
    rigid_variance: float = 30.0
    rigid_steps: int = 10
    """At each level."""
    shift_rate: float = 2000.0
    turn_rate: float = 2.0
    shift_decay: float = 0.84
    turn_decay: float = 0.84
    node_samples: int = 512
    node_variance: float = 480.0
    node_steps: int = 50
    node_rate: float = 400.0
    node_decay: float = 0.97

    def __post_init__(self) -> None:
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if name.endswith("samples"):
                valid = isinstance(value, Integral) and int(value) in range(8, MAX_SAMPLES + 1, 8)
                accepted = f"a multiple of 8 from 8 to {MAX_SAMPLES}"
            elif name.endswith("steps"):
                valid = isinstance(value, Integral) and 1 <= int(value) <= _MAX_STEPS
                accepted = f"a whole number from 1 to {_MAX_STEPS}"
            else:
                low, high = {"variance": (0.01, 1e5), "decay": (0, 1), "rate": (0, 1e9)}[name.split("_")[1]]
                valid = isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high
                accepted = f"a number from {low:g} to {high:g}"
            if not valid:
                raise InputError(f"{name} must be {accepted}, not {value!r}.")
