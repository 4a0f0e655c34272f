"""DICOM Segmentations and Slicer's layered files."""

import numpy as np
import pytest
from highdicom.color import CIELabColor
from pydicom import uid as uids
from Testing.radiotherapy import objects

import MultiModalRegLib as mmr
from MultiModalRegLib.io.dicom.colours import from_cielab, to_cielab

SQUARE = np.pad(np.ones((5, 5)), ((2, 4), (1, 3)))  # 99 pixels, so that frames start within a byte.


@pytest.fixture
def write(tmp_path):
    def write(heights, owners=None, frames=None, shifts=None, **values):
        positions = [(shift, 0, z) for shift, z in zip(shifts or [0] * len(heights), heights, strict=True)]
        frames = [SQUARE] * len(heights) if frames is None else frames
        return objects.segmentation(frames, positions, owners or [1] * len(heights), **values)

    return lambda *arguments, **values: objects.saved(write(*arguments, **values), tmp_path / "seg.dcm")


@pytest.mark.parametrize(
    ("heights", "measures", "filled"),
    [
        ([0, 3, 6, 15, 18, 21], {"SpacingBetweenSlices": 3}, "11100111"),
        ([21, 0, 18, 3], {"SliceThickness": 3}, "11000011"),
        ([0, 9], {"SpacingBetweenSlices": 3}, "1001"),
        ([0, 3, 6, 12], {"SliceThickness": 5}, "11101"),
        ([0, 3, 6, 9], {"SliceThickness": 2.5}, "1111"),
        ([0, 6, 12, 18], {"SpacingBetweenSlices": 3}, "1010101"),
        ([0, 3, 9], {}, "1101"),
        ([6], {"SliceThickness": 3}, "1"),
    ],
)
def test_slices_that_are_left_out_are_empty(write, heights, measures, filled):
    volume = mmr.read_volume(write(heights, **measures))
    assert volume.array.sum(axis=(1, 2)).tolist() == [25 * int(digit) for digit in filled]
    assert np.allclose(volume.ijk_to_ras, [[-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 3, min(heights)], [0, 0, 0, 1]])
    assert volume.kind == "labels"


def test_segments_on_different_slices_stay_apart(write):
    path = write(range(0, 12, 3), [1, 1, 2, 2], SliceThickness=3)
    assert mmr.read_volume(path).array.max(axis=(1, 2)).tolist() == [1, 1, 2, 2]
    assert list(mmr.list_series(path).values()) == ["SEG, 2 structures"]


def test_uneven_slices_keep_their_volume(write):
    (segment,) = mmr.read_structures(write([0, 5, 10, 15, 17.5, 20, 22.5, 25]))
    assert segment.volume_ml == pytest.approx(25 * 28.75 / 1000, rel=0.03)


@pytest.mark.parametrize("shifts", [[0, 4, -2], [0, 0.4, 0.8]], ids=["cropped frames", "tilted gantry"])
def test_each_frame_lies_at_its_own_position(write, shifts):
    volume = mmr.read_volume(write([0, 3, 6], shifts=shifts))
    for plane, lps, shift in zip(volume.array, objects.centres(volume), shifts, strict=True):
        assert np.allclose(lps[plane > 0].mean(axis=0)[:2], (3 + shift, 4))


def test_frames_that_start_with_a_new_byte(tmp_path):
    dataset = objects.segmentation([SQUARE] * 8, [(0, 0, z) for z in range(8)], [1] * 8)
    dataset.PixelData = np.packbits(SQUARE.astype(bool), bitorder="little").tobytes() * 8
    assert np.array_equal(mmr.read_volume(objects.saved(dataset, tmp_path / "seg")).array, [SQUARE] * 8)


def test_fractions_count_from_one_half(tmp_path):
    dataset = objects.segmentation([40 * SQUARE, 60 * SQUARE], [(0, 0, 0), (0, 0, 1)], [1, 1], "FRACTIONAL")
    dataset.MaximumFractionalValue = 100
    structures = mmr.read_structures(objects.saved(dataset, tmp_path / "seg"))
    assert structures.mask().array.sum(axis=(1, 2)).tolist() == [0, 25]
    assert structures[0].region.array.max(axis=(1, 2)).tolist() == [102, 153]


@pytest.mark.parametrize(
    ("kind", "syntax"),
    [
        ("BINARY", uids.ExplicitVRLittleEndian),
        ("FRACTIONAL", uids.RLELossless),
        ("LABELMAP", uids.ImplicitVRLittleEndian),
        ("LABELMAP", uids.JPEGLSLossless),
    ],
)
def test_what_highdicom_writes(tmp_path, kind, syntax):
    ct = objects.scan(tmp_path / "ct", (7, 33, 35), axes=objects.OBLIQUE)
    labels = np.zeros(ct.array.shape, np.uint8)
    labels[[1, 2, 5], 3:9, 4:20], labels[2:4, 9:30, 2:7] = 1, 3
    names = ["Leber", "Leer", "肝臓"]
    objects.highdicom_segmentation(tmp_path / "ct", labels, names, kind, transfer_syntax_uid=syntax).save_as(
        tmp_path / "seg.dcm"
    )
    structures = mmr.read_structures(tmp_path / "seg.dcm")
    assert structures.names == names
    assert np.array_equal(structures.labels(ct).array, labels)
    assert np.allclose([each.colour for each in structures], [(200, 40, 30), (200, 80, 30), (200, 120, 30)], atol=1)
    assert structures[0].codes[1].meaning == "Liver"


def test_colours_agree_with_highdicom():
    for colour in [(0, 0, 0), (255, 255, 255), *np.random.default_rng(0).integers(0, 256, (50, 3)).tolist()]:
        assert from_cielab(to_cielab(colour)) == tuple(colour)
        assert np.allclose(to_cielab(colour), CIELabColor.from_rgb(*colour).value, atol=30)


def layered(path, layers, *lines):
    header = [
        "NRRD0004\ntype: uint8\nencoding: raw\ndimension: 4\nspace: left-posterior-superior",
        f"sizes: {' '.join(map(str, layers.shape[::-1]))}\nkinds: list domain domain domain",
        "space directions: none (1,0,0) (0,1,0) (0,0,2)\nspace origin: (-4,-4,26)",
    ]
    path.write_bytes("\n".join([*header, *lines, "\n"]).encode() + layers.tobytes())
    return path


@pytest.mark.parametrize("numbered", [True, False], ids=["current", "before Slicer 4.11"])
def test_layers(tmp_path, numbered):
    layers = np.zeros((4, 8, 8, 2), np.uint8)
    layers[1:3, 1:6, 1:6, 0] = layers[2:4, 4:8, 4:8, 1] = 1
    lines = ["Segment0_Name:=Größe", "Segment0_Color:=1 0.5 0", "Segment1_Name:=B"]
    lines += [f"Segment{n}_{key}" for n in (0, 1) for key in (f"Layer:={n}", "LabelValue:=1") if numbered]
    path = layered(tmp_path / "two.seg.nrrd", layers, *lines)
    structures = mmr.read_structures(path)
    assert (structures.names, structures[0].colour) == (["Größe", "B"], (255, 128, 0))
    assert np.array_equal(structures.mask("B").array, layers[..., 1])
    assert np.array_equal(mmr.read_volume(path).array > 0, layers.any(axis=-1))


def test_a_sequence_is_not_taken_for_layers(tmp_path):
    with pytest.raises(mmr.InputError, match="2 frames"):
        mmr.read_volume(layered(tmp_path / "two.nrrd", np.ones((4, 8, 8, 2), np.uint8)))


def test_any_label_map_has_structures(tmp_path):
    labels = np.zeros((4, 8, 8), np.float32)
    labels[1], labels[3] = 7, 100_000
    mmr.write_volume(mmr.Volume(labels, np.eye(4)), tmp_path / "labels.nii")
    structures = mmr.read_structures(tmp_path / "labels.nii")
    assert structures.names == ["Label 7", "Label 100000"]
    assert np.array_equal(structures.mask("7").array, labels == 7)
