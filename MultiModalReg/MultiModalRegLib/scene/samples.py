"""Sample data whose answer is known."""

from dataclasses import dataclass

import numpy as np

from .mappings import between
from .nodes import Node, Scene
from .volumes import add_volume

_WINDOWS = {"CT": (-400, 500), "PT": (0, 4)}


@dataclass(frozen=True, eq=False)
class Sample:
    """A synthetic CT, and a PET of the same torso that is displaced by 80 mm and turned by 50 degrees."""

    fixed_node: Node
    moving_node: Node
    fixed_points: np.ndarray
    moving_points: np.ndarray
    """The same places in the anatomy, in each node's own coordinates."""

    def error_mm(self) -> float:
        """The mean distance between those places as the two volumes are displayed now."""
        fixed = between(self.fixed_node.GetParentTransformNode(), None)(self.fixed_points)
        moving = between(self.moving_node.GetParentTransformNode(), None)(self.moving_points)
        return float(np.linalg.norm(moving - fixed, axis=1).mean())


def load_sample(scene: Scene) -> Sample:
    from ..phantoms.torso import pet_ct_pair

    pair = pet_ct_pair()
    fixed, moving = add_volume(scene, pair.fixed, "Sample CT"), add_volume(scene, pair.moving, "Sample PET")
    for node, volume in ((fixed, pair.fixed), (moving, pair.moving)):
        node.GetDisplayNode().AutoWindowLevelOff()
        node.GetDisplayNode().SetWindowLevelMinMax(*_WINDOWS[volume.modality])
    return Sample(fixed, moving, pair.points, pair.truth(pair.points))
