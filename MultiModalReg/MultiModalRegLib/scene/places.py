"""Places in the fixed anatomy that a result remembers. They lie in its parent's coordinates, and so move with it."""

import json

import numpy as np

from ..errors import InputError
from ..evaluation.landmarks import Landmarks, independent_of
from ..registration.result import Result
from ..transforms.base import Transform
from .mappings import between
from .nodes import Node, Scene, nodes_of, quoted

_WORST = "MultiModalReg.WorstPlace"
_STEERING = "MultiModalReg.SteeringPoints"


def note_places(node: Node, result: Result, world_to_parent: Transform) -> None:
    worst_ras = result.uncertainty.worst_ras
    worst = {"place": world_to_parent(worst_ras).tolist(), "mm": float(result.uncertainty(worst_ras))}
    node.SetAttribute(_WORST, json.dumps(worst))
    steering = result.steering_ras
    node.SetAttribute(_STEERING, None if steering is None else json.dumps(world_to_parent(steering).tolist()))


def has_worst_place(result: Node) -> bool:
    return result.GetAttribute(_WORST) is not None


def worst_place(result: Node) -> tuple[np.ndarray, float]:
    """Where in the world the error map is highest, and its value there in mm."""
    if not has_worst_place(result):
        raise InputError(f"{quoted(result)} has no error map. Register its volumes again.")
    worst = json.loads(result.GetAttribute(_WORST))
    return _in_world(result, worst["place"]), worst["mm"]


def steering_points(result: Node) -> np.ndarray | None:
    """The fixed landmarks that steered a result, in the world."""
    stored = result.GetAttribute(_STEERING)
    return None if stored is None else _in_world(result, json.loads(stored))


def independent_landmarks(result: Node, landmarks: Landmarks) -> Landmarks:
    """The landmarks with those unplaced that steered the result."""
    steering_ras = steering_points(result)
    independent = landmarks if steering_ras is None else independent_of(steering_ras, landmarks)
    if independent is None:
        raise InputError(f"These landmarks steered {quoted(result)}, so they cannot check it. Place others.")
    return independent


def jump_to(scene: Scene, point_ras: np.ndarray) -> None:
    """Centre the slice views on a point, and put the crosshair there."""
    for view in nodes_of(scene, "vtkMRMLSliceNode"):
        view.JumpSliceByCentering(*point_ras)
    for crosshair in nodes_of(scene, "vtkMRMLCrosshairNode"):
        crosshair.SetCrosshairRAS(*point_ras)
        if crosshair.GetCrosshairMode() == crosshair.NoCrosshair:
            crosshair.SetCrosshairMode(crosshair.ShowSmallBasic)


def _in_world(result: Node, points: list) -> np.ndarray:
    return between(result.GetParentTransformNode(), None)(np.array(points))
