"""Results that the user has corrected by hand. The next run refines from such a pose, and does not search afresh."""

import json

import numpy as np

from .nodes import Node, ancestors, id_of
from .placement import FIXED, is_applied, is_link, result_above

_FOUND = "MultiModalReg.FoundPose"
"""On a result: where it mapped the probes when it was made."""
_HOME = "MultiModalReg.FoundUnder"
"""On a result: the parent that it had then."""
_START = "MultiModalReg.CorrectedStart"
"""On a result that refined a correction: the corrected node."""
_PROBES = ((0, 0, 0), (100, 0, 0), (0, 100, 0), (0, 0, 100))
_SAME_PLACE_MM = 0.005


def note_found(result: Node, start: Node) -> None:
    """Remember a new result's pose, and the corrected node that its run started from, if any."""
    result.SetAttribute(_FOUND, json.dumps(_probed(result)))
    result.SetNodeReferenceID(_HOME, id_of(result.GetParentTransformNode()))
    result.SetNodeReferenceID(_START, id_of(start))


def is_corrected(result: Node) -> bool:
    """Whether the result was edited, or put under a transform of the user's. Its verdict then no longer holds."""
    found = result.GetAttribute(_FOUND)
    if found is None:
        return False
    if not np.allclose(json.loads(found), _probed(result), rtol=0, atol=_SAME_PLACE_MM):
        return True
    home, fixed = result.GetNodeReference(_HOME), result.GetNodeReference(FIXED)
    shared = {home, *(above for node in (home, fixed) if node is not None for above in ancestors(node))}
    return any(above not in shared and not is_link(above) for above in ancestors(result))


def corrected_start(fixed: Node, moving: Node) -> Node:
    """The node under which the user has placed ``moving`` since it was registered to ``fixed``, or None.

    A correction holds for all later runs, until the volume is put back. Otherwise a change of the model would lose it.
    """
    result = result_above(moving, moving)
    if result is None or result.GetNodeReference(FIXED) is not fixed:
        return None
    if not is_applied(result):
        return moving.GetParentTransformNode()
    # Release 0.1 kept no record of the pose, so any of its matrices may hold a correction.
    unknown = result.GetAttribute(_FOUND) is None and result.IsA("vtkMRMLLinearTransformNode")
    return result if unknown or is_corrected(result) else result.GetNodeReference(_START)


def _probed(result: Node) -> list[tuple[float, float, float]]:
    transform = result.GetTransformFromParent()
    return [transform.TransformDoublePoint(*point) for point in _PROBES]
