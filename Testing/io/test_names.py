"""Every format under names that are not ASCII, and folders in which a file browser has left its own files."""

import locale
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid as uids
from Testing.commands import run, summary
from Testing.compute.fixtures import deformation, motion
from Testing.io import scanner

import MultiModalRegLib as mmr
from MultiModalRegLib.io.itk_names import itk_name
from MultiModalRegLib.io.volumes import WRITABLE_SUFFIXES
from MultiModalRegLib.phantoms.torso import mr_ct_pair

VOLUME = mmr.Volume(scanner.noise(), np.diag([1.0, 2, 3, 1]))
POINTS = np.array([[0.0, 0, 0], [5, -4, 3]])


@pytest.fixture(params=["Müller", "李 Ελένη"], ids=["in-the-code-page", "beyond-it"])
def folder(request, tmp_path, monkeypatch):
    """It is the temporary folder too, as under a user's name. Windows is on its legacy code page, as by default."""
    (tmp_path / request.param).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / request.param))
    earlier = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, ".1252" if sys.platform == "win32" else earlier)
    yield tmp_path / request.param
    locale.setlocale(locale.LC_CTYPE, earlier)


@pytest.mark.parametrize("suffix", WRITABLE_SUFFIXES)
def test_volumes(folder, suffix):
    mmr.write_volume(VOLUME, folder / f"{folder.name}{suffix}")
    assert np.array_equal(mmr.read_volume(folder / f"{folder.name}{suffix}").array, VOLUME.array)


@pytest.mark.parametrize("suffix", [".nhdr", ".mhd", ".hdr"])
def test_volumes_whose_header_is_apart(folder, suffix):
    with itk_name(folder / f"scan{suffix}") as name:
        sitk.WriteImage(sitk.GetImageFromArray(VOLUME.array), name)
    assert np.array_equal(mmr.read_volume(folder / f"scan{suffix}").array, VOLUME.array)


@pytest.mark.parametrize("suffix", [".h5", ".tfm", ".txt", ".mat"])
def test_transforms(folder, suffix):
    for transform in [mmr.LinearTransform(motion(0)), *([deformation()] if suffix == ".h5" else [])]:
        transform.save(folder / f"{folder.name}{suffix}")
        assert np.allclose(mmr.read_transform(folder / f"{folder.name}{suffix}")(POINTS), transform(POINTS), atol=1e-4)


def test_compressed_dicom(folder):
    voxels = scanner.noise((3, 40, 48))
    for path in list(scanner.save(scanner.series(voxels), folder / "series").iterdir()):
        with itk_name(path):
            scanner.transcode(path, uids.JPEGLosslessSV1)
    assert np.array_equal(mmr.read_volume(folder / "series").array, voxels)


def test_a_file_browsers_own_files_never_block_an_output_folder(tmp_path, monkeypatch):
    def browse(folder):
        folder.mkdir(exist_ok=True)
        for name in (".DS_Store", "Thumbs.db", "desktop.ini", "._slice00001.dcm"):
            (folder / name).write_bytes(b"\0\1")

    monkeypatch.chdir(tmp_path)
    for name in ("ct", "mr"):
        scanner.save(scanner.series_of(mr_ct_pair(size=(40, 30, 12)).fixed), tmp_path / name)
    for flag in ("", "--overwrite"):
        browse(tmp_path / "series")
        assert run(f"register ct mr --transform t.h5 --dicom-series series {flag}") == 0

    (tmp_path / "m.csv").write_text("id,fixed,moving\na,ct,mr\n")
    assert run("batch m.csv --output out --dicom") == 0
    done = summary()
    for folder in (tmp_path / "ct", *filter(Path.is_dir, (tmp_path / "out/a").iterdir())):
        browse(folder)
    assert run("batch m.csv --output out --dicom") == 0
    assert summary() == done
