"""The record of an optimisation, for plots."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stage:
    """The metric after each step at one scale. Higher is better; stages are not comparable with each other."""

    name: str
    values: tuple[float, ...]
    kind: str = ""
    """``rigid``, ``affine`` or ``deformable``."""
    scale_mm: float | None = None
    """The resolution of a linear stage, or the node spacing of a deformable one."""
