"""What a registration returns."""

from dataclasses import dataclass, field

import numpy as np

from ..deformation.summary import Deformation
from ..evaluation.uncertainty import Uncertainty
from ..evaluation.verdict import Verdict
from ..measures.convergence import Stage
from ..search.recipe import Recipe
from ..transforms.base import Transform
from .options import Options


@dataclass(frozen=True, eq=False)
class Result:
    transform: Transform
    """Maps fixed RAS to moving RAS."""
    verdict: Verdict
    reasons: tuple[str, ...]
    """Sentences that explain the verdict, the gravest first. The last one states the motion."""
    rival: Transform | None
    """Another pose that fits about as well or better. Pass it as ``initial`` to try it."""
    motion_mm: float
    """How far the centre of the smaller volume moved from where the headers put it."""
    motion_degrees: float
    overlap: float
    """The share of the smaller volume that the other one covers."""
    metric: str
    score: float
    """The metric at the result."""
    device: str
    """``cpu`` or ``cuda``."""
    device_reason: str
    seconds: float
    options: Options
    recipe: Recipe = field(repr=False)
    """How the scans were compared, as decided from them and the options."""
    convergence: tuple[Stage, ...] = field(repr=False)
    uncertainty: Uncertainty = field(repr=False)
    """Called with fixed RAS points, it gives the distances in mm that the error stays under 9 times in 10."""
    deformation: Deformation | None = None
    steering_ras: np.ndarray | None = field(default=None, repr=False)
    """The fixed points (n, 3) of the landmarks that steered it. Their error is no independent check."""
