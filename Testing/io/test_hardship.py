"""Full disks, kills and scarce memory. Each runs in a child process under real limits of the system."""

import gzip
import os
import signal
import subprocess
import sys
import tarfile
import zlib
from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
from Testing.io import samples, scanner

import MultiModalRegLib as mmr
from MultiModalRegLib.io.atomic import replacing, replacing_all, replacing_folder

OUTPUTS = ["v.nrrd", "v.mha", "v.nii", "v.nii.gz", "t.h5", "t.tfm", "t.mat", "reg.dcm", "series"]
WRITER = """
import os, resource, signal, sys
import numpy as np, nibabel, scipy.io, SimpleITK
import MultiModalRegLib as mmr
scan = mmr.read_volume("../scan")
turn = mmr.LinearTransform(np.eye(4) + np.eye(4, k=1) / 3)

def write(name):
    if name == "series":
        mmr.write_dicom_series(scan, name, fixed=scan, moving=scan)
    elif name == "reg.dcm":
        mmr.write_dicom_registration(turn, name, fixed=scan, moving=scan)
    else:
        turn.save(name) if name.startswith("t.") else mmr.write_volume(scan, name)

def content(name):
    paths = sorted(os.path.join(name, file) for file in os.listdir(name)) if os.path.isdir(name) else [name]
    return [open(path, "rb").read() for path in paths]

for name in sys.argv[2:]:
    write(name)
    before = content(name)
    for share in (0.3, 0.9):
        if not (child := os.fork()):
            signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (int(share * len(before[0])),) * 2)
            try:
                write(name)
            except OSError as error:
                os._exit(28 if error.filename == name and "\\n" not in str(error) else 1)
            os._exit(0)
        print(name, os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), content(name) == before, flush=True)
"""
READER = """
import resource, sys
import h5py, nibabel, SimpleITK
import MultiModalRegLib as mmr, MultiModalRegLib.io.dicom
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
for name in sys.argv[1:]:
    try:
        mmr.read_volume(name)
    except mmr.InputError as error:
        print(error)
"""


def run(script, *arguments, folder):
    environment = {**os.environ, "PYTHONPATH": str(Path(mmr.__file__).parents[1]), "TMPDIR": str(folder.parent)}
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.linux
@pytest.mark.parametrize("killed", [False, True], ids=["full disk", "kill"])
def test_a_failed_write_keeps_the_old_output(tmp_path, killed):
    """A limit on file size fails a write half-way as a full disk does, or, by default, kills the process there."""
    scanner.save(scanner.series(scanner.noise((6, 40, 40))), tmp_path / "scan")
    (out := tmp_path / "out").mkdir()
    lines = run(WRITER, "SIG_DFL" if killed else "SIG_IGN", *OUTPUTS, folder=out)
    assert lines == [f"{name} {-signal.SIGXFSZ if killed else 28} True" for name in OUTPUTS for _ in range(2)]
    assert {path.name for path in out.iterdir() if not (killed and path.name.startswith("."))} == set(OUTPUTS)
    assert len(mmr.list_series(out)) == 1


@pytest.mark.linux
def test_huge_claims_are_refused_under_a_memory_cap(tmp_path):
    causes = {}
    for side, cause in ((1000, "truncated"), (2000, "limit")):
        header = nibabel.Nifti1Header()
        header.set_data_shape([side] * 3)
        nrrd = f"NRRD0004\ntype: float\ndimension: 3\nsizes: {side} {side} {side}\nendian: little\nencoding: %s\n\n"
        mha = f"NDims = 3\nDimSize = {side} {side} {side}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
        files = {
            f"{side}.nii": header.binaryblock + bytes(999),
            f"{side}.nii.gz": gzip.compress(header.binaryblock + bytes(999)),
            f"{side}.nrrd": (nrrd % "raw").encode() + bytes(999),
            f"{side}-packed.nrrd": (nrrd % "gzip").encode() + gzip.compress(bytes(999)),
            f"{side}.mha": mha.encode() + bytes(999),
        }
        for name, content in files.items():
            (tmp_path / name).write_bytes(content)
        claim = scanner.image(scanner.noise(), NumberOfFrames=side, Rows=side, Columns=side, SeriesInstanceUID="1.2")
        scanner.save([claim], tmp_path / f"{side}-dicom")
        causes |= dict.fromkeys([*files, f"{side}-dicom"], cause)

    # Half of a download, long enough to hold the 400 MB that it claims.
    header.set_data_shape([500, 500, 400])
    content = gzip.compress(header.binaryblock + np.random.default_rng(0).bytes(2**20))
    (tmp_path / "half.nii.gz").write_bytes(content[: len(content) // 2])
    causes["half.nii.gz"] = "truncated"
    causes |= huge_claims_of_other_formats(tmp_path)
    for (name, cause), line in zip(causes.items(), run(READER, *causes, folder=tmp_path), strict=True):
        assert line.startswith(name)
        assert cause in line


def huge_claims_of_other_formats(folder):
    causes = {}
    for side, cause in ((1000, "truncated"), (2000, "limit")):
        for kind, name in ((nibabel.AnalyzeHeader, f"{side}.hdr"), (nibabel.MGHImage.header_class, f"{side}.mgh")):
            header = kind()
            header.set_data_shape([side] * 3)
            (folder / name).write_bytes(header.binaryblock + bytes(999))
        (folder / f"{side}.img").write_bytes(bytes(999))
        (folder / f"{side}.mgz").write_bytes(gzip.compress((folder / f"{side}.mgh").read_bytes()))
        with h5py.File(samples.by_itk(folder / f"{side}.mnc"), "r+") as file:
            group = file["minc-2.0/image/0"]
            attributes = dict(group.pop("image").attrs)
            group.create_dataset("image", [side] * 3, "f4").attrs.update(attributes)
        samples.tiff(folder / f"{side}.tif", samples.IMAGEJ.replace("slices=6", f"slices={side**3 // 80}"))
        causes |= {f"{side}.{suffix}": cause for suffix in ("hdr", "mgh", "mgz", "mnc", "tif")}
    netcdf = samples.minc1(folder / "netcdf.mnc")
    netcdf.write_bytes(netcdf.read_bytes().replace(b"xspace\0\0\0\0\0\x0a", b"xspace\0\0\1\0\0\0"))
    # Complete as gzip, and large enough to pass for 400 MB.
    header.set_data_shape([500, 500, 400])
    (folder / "short.mgz").write_bytes(gzip.compress(header.binaryblock + np.random.default_rng(0).bytes(2**20), 1))

    # 300 MB of zeros after the start of a DICOM file.
    start, zeros = bytes(128) + b"DICM", gzip.compress(bytes(2**20))
    (folder / "bomb.dcm.gz").write_bytes(gzip.compress(start) + 300 * zeros)
    entry = tarfile.TarInfo("padding")
    entry.size = 2**32
    (folder / "bomb.tgz").write_bytes(gzip.compress(entry.tobuf()) + 300 * zeros)
    deflater = zlib.compressobj(wbits=-zlib.MAX_WBITS)
    block = deflater.compress(bytes(2**20)) + deflater.flush(zlib.Z_FULL_FLUSH)
    (folder / "bomb.dcm").write_bytes(start + b"\2\0\x10\0UI\x16\0" + b"1.2.840.10008.1.2.1.99" + 400 * block)
    bombs = dict.fromkeys(["bomb.dcm.gz", "bomb.tgz", "bomb.dcm"], "limit")
    return causes | bombs | {"netcdf.mnc": "truncated", "short.mgz": "truncated"}


def test_files_that_belong_together_are_replaced_together(tmp_path, monkeypatch):
    paths = [tmp_path / name for name in "abc"]
    paths[0].write_text("old")
    replace = Path.replace

    def fail_on_last(draft, target):
        if target.name == "c":
            raise PermissionError(13, "In use", str(draft))
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", fail_on_last)
    with pytest.raises(PermissionError) as caught, replacing_all(*paths) as drafts:
        for draft in drafts:
            draft.write_text("new")
    assert caught.value.filename == str(paths[2])
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


@pytest.mark.parametrize("writing", [replacing, replacing_folder])
def test_an_interrupt_leaves_nothing(tmp_path, writing):
    with pytest.raises(KeyboardInterrupt), writing(tmp_path / "out") as draft:
        (draft / "slice" if draft.is_dir() else draft).write_text("half")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.linux
def test_links_and_permissions_survive(tmp_path):
    (tmp_path / "real").write_text("old")
    (tmp_path / "real").chmod(0o600)
    (tmp_path / "link").symlink_to("real")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("new", 0o600)
