"""The error of a result at paired landmarks."""

from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..geometry.landmarks import partners
from .mappings import between
from .nodes import Node, Scene, checked_node, name_of, quoted
from .placement import MOVING, start_parent, to_moving
from .tables import add_table


@dataclass(frozen=True, eq=False)
class LandmarkErrors:
    """The distance within each pair, with the moving volume at its start and under the result."""

    labels: tuple[str, ...]
    before_mm: np.ndarray
    after_mm: np.ndarray
    table_node: Node


def landmark_errors(scene: Scene, result: Node, fixed_points: Node, moving_points: Node) -> LandmarkErrors:
    for node, what in ((fixed_points, "fixed landmarks"), (moving_points, "moving landmarks")):
        checked_node(scene, node, what, ["vtkMRMLMarkupsNode"], "a markups")
    if fixed_points is moving_points:
        raise InputError(f"{quoted(fixed_points)} is chosen twice. Choose one list of landmarks for each volume.")
    pairs = _pairs(fixed_points, moving_points)
    moving = result.GetNodeReference(MOVING)
    targets = between(fixed_points.GetParentTransformNode(), None)(_positions(fixed_points, pairs[:, 0]))
    own = to_moving(moving_points, moving)(_positions(moving_points, pairs[:, 1]))
    before_mm, after_mm = (
        np.linalg.norm(between(parent, None)(own) - targets, axis=1) for parent in (start_parent(moving), result)
    )
    labels = tuple(fixed_points.GetNthControlPointLabel(int(n)) for n in pairs[:, 0])
    table = add_table(
        scene,
        f"{name_of(result)} landmarks",
        {
            "Landmark": [*labels, "Mean", "Largest"],
            "Before (mm)": np.append(before_mm, [before_mm.mean(), before_mm.max()]),
            "After (mm)": np.append(after_mm, [after_mm.mean(), after_mm.max()]),
        },
    )
    return LandmarkErrors(labels, before_mm, after_mm, table)


def _pairs(fixed: Node, moving: Node) -> np.ndarray:
    """Indices of placed points: by label if both lists have the same distinct labels, else by order."""
    first, second = (
        [node.GetNthControlPointLabel(n) for n in range(node.GetNumberOfControlPoints())] for node in (fixed, moving)
    )
    if len(first) != len(second):
        raise InputError(
            f"{quoted(fixed)} has {len(first)} points and {quoted(moving)} has {len(second)}. Landmarks come in pairs."
        )
    pairs = [(a, b) for a, b in enumerate(partners(first, second)) if _is_placed(fixed, a) and _is_placed(moving, b)]
    if not pairs:
        raise InputError(f"{quoted(fixed)} and {quoted(moving)} hold no pair of placed points.")
    return np.array(pairs)


def _is_placed(node: Node, index: int) -> bool:
    return node.GetNthControlPointPositionStatus(index) == node.PositionDefined


def _positions(node: Node, indices: np.ndarray) -> np.ndarray:
    return np.array([tuple(node.GetNthControlPointPositionVector(int(n))) for n in indices])
