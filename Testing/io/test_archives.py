import gc
import gzip
import tempfile
import zipfile

import numpy as np
import pytest
from pydicom import uid as uids
from Testing.io import samples, scanner
from Testing.io.scanner import noise, save, series

import MultiModalRegLib as mmr
from MultiModalRegLib.io import archives


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_an_archive_gives_the_volume_of_its_folder(tmp_path, kind):
    slices = series(noise(), SeriesNumber=3)
    slices[1] = scanner.compressed(slices[1], uids.RLELossless, tmp_path)
    slices[2].file_meta.TransferSyntaxUID = uids.DeflatedExplicitVRLittleEndian
    path = samples.archive(tmp_path, kind, [*slices, *series(noise(seed=1), SeriesNumber=4)])
    volume, loose = mmr.read_volume(path, 3), mmr.read_volume(save(slices, tmp_path / "loose"))
    assert list(mmr.list_series(path)) == ["3", "4"]
    assert np.array_equal(volume.array, noise())
    assert np.array_equal(volume.ijk_to_ras, loose.ijk_to_ras)
    assert volume.source.images == loose.source.images


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_a_truncated_archive_never_gives_fewer_slices(tmp_path, kind):
    path = samples.archive(tmp_path, kind)
    content = path.read_bytes().rstrip(b"\0")
    for length in range(512, len(content), 512):
        path.write_bytes(content[:length])
        with pytest.raises(mmr.InputError, match=r"export.*truncated"):
            mmr.read_volume(path)


def test_gzipped_slices(tmp_path):
    for path in list(save(series(noise()), tmp_path).iterdir()):
        samples.gzipped(path)
    samples.by_itk(tmp_path / "converted.nii.gz")
    for path in (tmp_path, tmp_path / "IM2.gz"):
        assert np.array_equal(mmr.read_volume(path).array, noise())
    assert np.array_equal(mmr.read_volume(zipped(tmp_path, "abcdef", gzip.compress)).array, noise())
    (tmp_path / "IM1.gz").write_bytes((tmp_path / "IM1.gz").read_bytes()[:-20])
    with pytest.raises(mmr.InputError, match=r"IM1\.gz.*truncated"):
        mmr.read_volume(tmp_path)


def zipped(folder, names, change=bytes, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(folder / "export.zip", "w", method) as archive:
        for name, path in zip(names, sorted(save(series(noise()), folder / "loose").iterdir()), strict=True):
            archive.writestr(zipfile.ZipInfo(name), change(path.read_bytes()), method)
    return folder / "export.zip"


def test_nothing_is_unpacked_under_a_name_from_the_archive(tmp_path, monkeypatch):
    (scratch := tmp_path / "deep/scratch").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    path = zipped(tmp_path, ["../a", "../../b", str(tmp_path / "c"), "..\\d", "NUL", "é\n"])
    before = set(tmp_path.rglob("*"))
    assert np.array_equal(mmr.read_volume(path).array, noise())
    gc.collect()
    assert set(tmp_path.rglob("*")) == before


def test_limits_and_faults_of_archives(tmp_path, monkeypatch):
    with pytest.raises(mmr.InputError, match=r"export\.zip.DICOM.a.*truncated"):
        mmr.read_volume(zipped(tmp_path, [f"DICOM/{name}" for name in "abcdef"], lambda content: content[:-20]))
    with pytest.raises(mmr.InputError, match="another method"):
        mmr.read_volume(zipped(tmp_path, "abcdef", method=zipfile.ZIP_BZIP2))
    monkeypatch.setattr(archives, "FREE_BYTES", 0)
    with pytest.raises(mmr.InputError, match="unpacks to more than"):
        mmr.read_volume(zipped(tmp_path, "abcdef", lambda content: content + bytes(2**20)))
    monkeypatch.setattr(archives, "MOST_FILES", 5)
    with pytest.raises(mmr.InputError, match="more than 5 files"):
        mmr.read_volume(zipped(tmp_path, "abcdef"))
