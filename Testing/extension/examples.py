"""The scene that the examples of the Slicer guide take for granted."""

import numpy as np
from Testing.scene import mrml

from MultiModalRegLib.phantoms.torso import pet_ct_pair


def add_example_nodes(session):
    scene, pair = session.scene, pet_ct_pair(size=(56, 42, 50))
    implant = mrml.segmentation_node(session, np.ones((30, 30, 30)), np.eye(4))
    implant.SetName("Segmentation")
    implant.GetSegmentation().GetNthSegment(0).SetName("Implant")
    mrml.point_list(scene, pair.points).SetName("CT points")
    mrml.point_list(scene, pair.truth(pair.points)).SetName("PET points")
    mrml.box_node(scene, (0, -50, 0), (40, 50, 280)).SetName("Spine")
    sequence, _, shown = mrml.sequence_of(scene, [(pair.moving.array, pair.moving.ijk_to_ras)] * 2)
    sequence.SetName("Dynamic PET")
    shown.SetName("Frame")
