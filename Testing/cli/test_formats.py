"""What the readers know of a file, as it reaches the commands."""

from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pytest
from Testing.commands import assert_refused, run
from Testing.io.samples import two_forms
from Testing.io.scanner import noise, save, series

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine


def test_outputs_keep_labels_and_both_forms_of_the_fixed_header(pair):
    matrix = pair.fixed.ijk_to_ras
    two_forms("ct.nii", matrix, affine(shift=(5, 20, 7)) @ matrix, (1, 2), pair.fixed.array)
    levels = np.quantile(pair.moving.array, [0.6, 0.75, 0.9])
    labels = np.array([0, 10, 20, 30], np.uint8)[np.digitize(pair.moving.array, levels)]
    mmr.write_volume(replace(pair.moving, array=labels), "labels.nrrd")
    Path("rows.csv").write_text("id,fixed,moving\na,ct.nii,labels.nrrd\n", "utf-8")
    run("register ct.nii labels.nrrd --transform t.h5 --output v.nii.gz")
    run("batch rows.csv --output out --resample nii.gz")
    for path in ("v.nii.gz", *Path("out/a").glob("*.nii.gz")):
        output = nibabel.load(path)
        assert set(np.unique(output.get_fdata())) == {0, 10, 20, 30}
        assert np.array_equal(output.affine, nibabel.load("ct.nii").affine)
        assert np.allclose(output.get_qform(), matrix, atol=1e-4)
    assert path != "v.nii.gz"


@pytest.mark.parametrize(
    ("command", "remedy"),
    [
        ("register study mr.nrrd --transform out.h5", "with --fixed-series KEY"),
        ("register ct.nrrd study --transform out.h5", "with --moving-series KEY"),
        ("apply t.tfm study --like ct.nrrd --output v.nrrd", "with --series KEY"),
        ("apply t.tfm mr.nrrd --like study --output v.nrrd", "with --like-series KEY"),
        ("mosaic study ct.nrrd --output v.nrrd", "Give a file of one of them"),
    ],
)
def test_a_message_that_asks_for_a_series_names_its_flag(pair, capsys, command, remedy):
    save([*series(noise()), *series(noise(), SeriesNumber=2)], Path("study"))
    pair.truth.save("t.tfm")
    assert_refused(command, remedy, capsys)
