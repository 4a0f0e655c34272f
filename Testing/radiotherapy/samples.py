"""Small files of each kind, to be damaged."""

import numpy as np
from pydicom import uid as uids
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import RIGID, square

import MultiModalRegLib as mmr

GRID = mmr.Volume(
    np.zeros((8, 12, 12), np.uint8), np.diag([2, 2, 2, 1.0]) + np.pad([[-11], [-11], [0]], ((0, 1), (3, 0)))
)


def with_undefined_lengths(dataset):
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = True
            for item in element.value:
                item.is_undefined_length_sequence_item = True
    return dataset


def structure_set(folder, delimited=False):
    rings = [square(-reach, reach, z) for z in (2, 4, 8) for reach in (6, 2)]
    dataset = objects.structure_set({"Ring": rings, "Iso": [("POINT", np.ones((1, 3)))], "B": rings[:1]})
    if delimited:
        return objects.saved(with_undefined_lengths(dataset), folder / "rt.dcm", uids.ExplicitVRLittleEndian)
    return objects.saved(dataset, folder / "rt.dcm")


def segmentation(folder, kind="BINARY", delimited=False):
    frames = np.tri(5, 7) * np.array([1, 1, 1, 2] if kind == "LABELMAP" else [1] * 4)[:, None, None]
    dataset = objects.segmentation(frames, [(0, 0, z) for z in (2, 4, 8, 4)], [1, 1, 1, 2], kind, SliceThickness=2)
    if kind == "FRACTIONAL":
        dataset.MaximumFractionalValue = 1
    return objects.saved(with_undefined_lengths(dataset) if delimited else dataset, folder / "seg.dcm")


def dose(folder):
    return objects.saved(objects.dose((0, 0, 2), [0, 2, 4, 7], count=4), folder / "dose.dcm")


def layers(folder):
    path = folder / "two.seg.nrrd"
    mmr.write_structures(mmr.read_structures(structure_set(folder)), path, like=GRID)
    return path


def use(path):
    """All that is done with a file's content, from reading it to writing it on another scan."""
    mmr.read_volume(path)
    structures = mmr.read_structures(path)
    for form in ("contours", "voxels"):
        carried = mmr.carry_structures(structures, RIGID, like=GRID, form=form, device="cpu")
    mmr.write_structures(carried, path.with_name("carried.seg.nrrd"))
