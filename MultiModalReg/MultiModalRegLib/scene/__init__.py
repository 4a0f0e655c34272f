"""MRML nodes in and out. Needs 3D Slicer or the ``slicer-core`` wheel, and no Qt.

MRML may be touched on the main thread only. So long work is a job in three steps: it is made from nodes on the main
thread, runs on plain arrays on any thread, and is finished into nodes on the main thread again.
"""

from .evaluation import SceneEvaluation
from .landmarks import SceneLandmarkErrors
from .logic import SceneLogic
from .masks import Mask
from .mosaics import SceneMosaic
from .radiotherapy import Carried
from .registration import SceneRegistration
from .sequences import SequenceRegistration

__all__ = [
    "Carried",
    "Mask",
    "SceneEvaluation",
    "SceneLandmarkErrors",
    "SceneLogic",
    "SceneMosaic",
    "SceneRegistration",
    "SequenceRegistration",
]
