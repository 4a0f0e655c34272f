"""Truncated and oversized files are refused at once, and take no memory."""

import tracemalloc
from functools import partial

import numpy as np
import pydicom
import pytest
from Testing.radiotherapy import objects, samples
from Testing.radiotherapy.objects import square

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine
from MultiModalRegLib.io.segmentation_files import structures_in
from MultiModalRegLib.masks import cover

KINDS = {
    "rtstruct": samples.structure_set,
    "rtstruct with delimiters": partial(samples.structure_set, delimited=True),
    "seg": samples.segmentation,
    "seg with delimiters": partial(samples.segmentation, delimited=True),
    "dose": samples.dose,
    "layers": samples.layers,
}


def assert_refused_cheaply(path, cause):
    tracemalloc.start()
    try:
        with pytest.raises(mmr.InputError, match=cause):
            mmr.read_volume(path)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kind", KINDS)
def test_no_cut_gives_other_voxels(tmp_path, kind):
    path = KINDS[kind](tmp_path)
    content, whole = path.read_bytes(), mmr.read_volume(path).array
    refused = 0
    for length in range(0, len(content), 11):
        path.write_bytes(content[:length])
        try:
            assert np.array_equal(mmr.read_volume(path).array, whole), length
        except mmr.InputError:
            refused += 1
    assert refused >= len(content) // 11 - 2


@pytest.mark.parametrize("make", [samples.segmentation, samples.dose])
@pytest.mark.parametrize("tags", [{"NumberOfFrames": 2**31 - 1}, {"Rows": 65535, "Columns": 65535}, {"Rows": 8000}])
def test_more_pixels_than_there_are(tmp_path, make, tags):
    dataset = pydicom.dcmread(make(tmp_path))
    dataset.update(tags)
    assert_refused_cheaply(objects.saved(dataset, tmp_path / "big"), "limit|truncated")


def test_frames_that_lie_far_apart(tmp_path):
    dataset = objects.segmentation(np.ones((2, 4, 4)), [(0, 0, 0), (90_000, 90_000, 1)], [1, 1])
    assert_refused_cheaply(objects.saved(dataset, tmp_path / "far"), "limit")


@pytest.mark.parametrize("value", [1e9, np.nan])
def test_a_point_that_lies_nowhere(tmp_path, value):
    contour = square(0, 5, 0)
    contour[1, 1] = value
    with pydicom.config.disable_value_validation():
        assert_refused_cheaply(objects.saved(objects.structure_set({"A": [contour]}), tmp_path / "far"), "100 m")


def test_a_structure_set_of_gigabytes(tmp_path):
    path = samples.structure_set(tmp_path)
    with path.open("r+b") as file:
        file.truncate(2**28 + 1)
    assert_refused_cheaply(path, "at most 256 MB")


def test_more_layers_than_there_are(tmp_path):
    path = samples.layers(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"sizes: 2 ", b"sizes: 2000000 "))
    assert_refused_cheaply(path, "limit")


@pytest.mark.parametrize("make", [samples.segmentation, samples.dose])
def test_pixel_data_that_claims_gigabytes(tmp_path, make):
    path = make(tmp_path)
    content, start = bytearray(path.read_bytes()), pydicom.dcmread(path).get_item("PixelData").value_tell
    content[start - 4 : start] = (2**31 - 2).to_bytes(4, "little")
    path.write_bytes(content)
    assert_refused_cheaply(path, "truncated")


@pytest.mark.parametrize("spacing_mm", [(2, 2, 1e-3), (2, 1e-3, 1e-3)])
def test_very_thin_voxels_are_traced_with_few_samples(monkeypatch, spacing_mm):
    def counted(source, transform, like, **settings):
        assert like.array.size <= samples.GRID.array.size * 32**3
        sampled.append(like)
        return mmr.resample(source, transform, like, **settings)

    sampled = []
    monkeypatch.setattr(cover, "resample", counted)
    thin = mmr.Volume(np.ones((4, 4, 4), np.uint8), affine(np.diag(spacing_mm), (0, 0, 6)), kind="labels")
    mmr.carry_structures(structures_in([thin]), objects.RIGID, like=samples.GRID, form="contours", device="cpu")
    assert sampled
