"""The slice views."""

import slicer

from ..scene import SceneLogic
from ..scene.nodes import Node


def show_fused(logic: SceneLogic, fixed: Node, moving: Node) -> None:
    """Views that already show the fixed volume keep the place that the user looks at."""
    if logic.show_fusion(fixed, moving):
        slicer.app.applicationLogic().FitSliceToBackground()
