"""The error of a transform at paired markups."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..errors import InputError
from ..evaluation.landmarks import LandmarkErrors, Landmarks, landmark_errors
from ..geometry.landmarks import partners
from ..transforms.base import Transform
from .nodes import Node, Scene, checked_node, name_of, quoted
from .places import independent_landmarks
from .sides import Sides
from .tables import add_table


@dataclass(frozen=True, eq=False)
class SceneLandmarkErrors(LandmarkErrors):
    table_node: Node


class HasSides(Protocol):
    def to_world(self, node: Node, side: str) -> Transform:
        """From a node's own coordinates to the ``fixed`` or the ``moving`` side, to which it belongs."""


def measure_landmarks(scene: Scene, result: Node, fixed_points: Node, moving_points: Node) -> SceneLandmarkErrors:
    sides = Sides(result)
    points, labels = paired_points(scene, sides, fixed_points, moving_points)
    errors = landmark_errors(sides.transform, independent_landmarks(result, points), labels)
    return SceneLandmarkErrors(**vars(errors), table_node=add_landmark_table(scene, name_of(result), errors))


def paired_points(scene: Scene, sides: HasSides, fixed: Node, moving: Node) -> tuple[Landmarks, list[str]]:
    """The points on the two sides, so ordered that they pair, and the labels of the fixed ones."""
    for node, what in ((fixed, "fixed landmarks"), (moving, "moving landmarks")):
        checked_node(scene, node, what, ["vtkMRMLMarkupsNode"], "a markups")
    if fixed is moving:
        raise InputError(f"{quoted(fixed)} is chosen twice. Choose one list of landmarks for each volume.")
    first, second = (
        [node.GetNthControlPointLabel(n) for n in range(node.GetNumberOfControlPoints())] for node in (fixed, moving)
    )
    if len(first) != len(second):
        raise InputError(
            f"{quoted(fixed)} has {len(first)} points and {quoted(moving)} has {len(second)}. Landmarks come in pairs."
        )
    points = _points(fixed, sides, "fixed"), _points(moving, sides, "moving")[partners(first, second)]
    if np.isnan(points[0] + points[1]).all():
        raise InputError(f"{quoted(fixed)} and {quoted(moving)} hold no pair of placed points.")
    return points, first


def add_landmark_table(scene: Scene, name: str, errors: LandmarkErrors) -> Node:
    columns = {"Before (mm)": errors.before_mm, "After (mm)": errors.after_mm}
    numbers = {title: np.append(each, [each.mean(), each.max()]) for title, each in columns.items()}
    return add_table(scene, f"{name} landmarks", {"Landmark": [*errors.labels, "Mean", "Largest"], **numbers})


def placed_points(node: Node) -> list[int]:
    numbers = range(node.GetNumberOfControlPoints())
    return [n for n in numbers if node.GetNthControlPointPositionStatus(n) == node.PositionDefined]


def _points(node: Node, sides: HasSides, side: str) -> np.ndarray:
    """NaN for those that are not placed."""
    points = np.full((node.GetNumberOfControlPoints(), 3), np.nan)
    if placed := placed_points(node):
        points[placed] = sides.to_world(node, side)([tuple(node.GetNthControlPointPositionVector(n)) for n in placed])
    return points
