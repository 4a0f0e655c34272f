"""The figures by which a deformation is reported."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Deformation:
    """What the deformable stage added to the linear result, over the tissue."""

    node_spacing_mm: float
    mean_mm: float
    largest_mm: float
    least_jacobian: float
    greatest_jacobian: float
    kept_share: float
    """Below 1 if the displacement had to be shrunk so as not to fold."""
    smoothed: bool
    """Whether it had to be smoothed somewhere, for the same reason."""

    def inverted(self) -> "Deformation":
        """The figures of the inverse, over the same tissue."""
        return replace(self, least_jacobian=1 / self.greatest_jacobian, greatest_jacobian=1 / self.least_jacobian)


def summarise(
    node_spacing_mm: float, shifts_mm: np.ndarray, jacobians: np.ndarray, kept_share: float, smoothed: bool = False
) -> Deformation:
    """From displacements (n, 3) and changes of volume (n,) in the tissue."""
    lengths_mm = np.linalg.norm(shifts_mm, axis=1) if len(shifts_mm) else np.zeros(1)
    changes = jacobians if len(jacobians) else np.ones(1)
    return Deformation(
        node_spacing_mm,
        mean_mm=float(lengths_mm.mean()),
        largest_mm=float(lengths_mm.max()),
        least_jacobian=float(changes.min()),
        greatest_jacobian=float(changes.max()),
        kept_share=kept_share,
        smoothed=smoothed,
    )
