import numpy as np
import pytest
from Testing.scene import mrml

from MultiModalRegLib.compute.progress import Progress
from MultiModalRegLib.geometry.matrices import affine
from MultiModalRegLib.scene.volumes import placed


@pytest.mark.parametrize(("modality", "kind"), [("", "labels"), ("CT", "intensities"), ("RTDOSE", "dose")])
def test_a_scalar_volume_is_resampled_as_what_it_holds(scene, modality, kind):
    voxels = np.random.default_rng(0).choice(np.array([10, 20, 30], np.int16), (8, 8, 8))
    node, like = (mrml.volume_node(scene, voxels, affine(shift=[shift] * 3)) for shift in (0, 3.4))
    node.SetAttribute("DICOM.Modality", modality)
    carried = placed(node, None).resampled(placed(like, None), None, "cpu", Progress())
    assert carried.kind == kind
    assert (set(np.unique(carried.array)) == {0, 10, 20, 30}) == (kind == "labels")
    assert (carried.array[-1, -1, -1] == 0) == (kind != "intensities")
