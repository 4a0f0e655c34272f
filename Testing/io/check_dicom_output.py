"""Check our DICOM output with outside programs: dciodvfy (from dicom3tools) and plastimatch.

    python -m Testing.io.check_dicom_output [FIXED MOVING]... [--structures FIXED MOVING RTSTRUCT]...

Uses generated series, and any pairs of DICOM folders given. With --structures, it registers MOVING to FIXED, and
carries the RTSTRUCT, and a SEG and a dose made for it, through the registration object. Exits non-zero on any fault.
"""

import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from itertools import chain
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from Testing.io import scanner
from Testing.io.outside_readers import itk_ijk_to_ras
from Testing.io.test_dicom_output import AFFINE, RIGID, Wave
from Testing.radiotherapy import outside

import MultiModalRegLib as mmr


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace", check=False)
    return done.returncode, done.stdout + done.stderr


def invalid(path):
    code, text = run("dciodvfy", path)
    return [line for line in text.splitlines() if line.startswith(("Error", "Abort"))] or ([text] if code else [])


def matrices_in(path):
    """The object's frame of reference, and the frame and matrix of each of its items."""
    tags = pydicom.dcmread(path)
    entries = tags.RegistrationSequence
    steps = [entry.MatrixRegistrationSequence[0].MatrixSequence[0] for entry in entries]
    frames = [tags.FrameOfReferenceUID, *(entry.FrameOfReferenceUID for entry in entries)]
    return frames, [list(step.FrameOfReferenceTransformationMatrix) for step in steps]


def misdirected(transform, path, folders, scratch):
    """plastimatch reads no registration objects, but must write the same one from our ITK file and the two series."""
    output = Path(tempfile.mkdtemp(dir=scratch))
    transform.save(scratch / "ours.tfm")
    series = ("--fixed-rcs", folders[0], "--moving-rcs", folders[1])
    code, text = run("plastimatch", "xf-convert", "--input", scratch / "ours.tfm", "--output-dicom", output, *series)
    if code:
        return [text]
    (frames, matrices), (their_frames, their_matrices) = map(matrices_in, (path, *output.glob("*.dcm")))
    if len(list(folders[1].iterdir())) == 1:  # plastimatch cannot read an enhanced file, and invents its frame.
        frames, their_frames = frames[:2], their_frames[:2]
    same = frames == their_frames and np.allclose(matrices, their_matrices, atol=1e-5)
    return [] if same else [f"plastimatch writes {their_frames}, {their_matrices}; we write {frames}, {matrices}"]


def misread(volume, folder, scratch):
    output = scratch / "plastimatch.nrrd"
    code, text = run("plastimatch", "convert", "--input", folder, "--output-img", output, "--output-type", "float")
    if code:
        return [text]
    image = sitk.ReadImage(output)
    same_place = np.allclose(itk_ijk_to_ras(image), volume.ijk_to_ras, atol=1e-3)
    same_values = np.allclose(sitk.GetArrayFromImage(image), volume.array, atol=1e-4 * np.ptp(volume.array))
    return ["plastimatch reads another volume"] * (not (same_place and same_values))


def generated_pairs(folder):
    voxels = scanner.noise((12, 16, 20))
    fixed = scanner.save(scanner.series(voxels, RescaleSlope=1, RescaleIntercept=-1024), folder / "fixed")
    kinds = {
        "CT": {
            "RescaleSlope": 1,
            "RescaleIntercept": -1024,
            "PatientName": "Müller",
            "SpecificCharacterSet": "ISO_IR 100",
        },
        "MR": {"Modality": "MR", "ScanningSequence": ["SE", "IR"], "SequenceVariant": "SK", "TriggerTime": 0},
        "PET": {
            **scanner.PET,
            "SeriesDate": "20200101",
            "SeriesTime": "1200",
            "RescaleSlope": 0.37,
            "RescaleIntercept": 0,
        },
        "SPECT": {"Modality": "NM"},
    }
    for name, values in kinds.items():
        yield fixed, scanner.save(scanner.series(voxels, **values), folder / name)
    yield fixed, scanner.save([scanner.enhanced(scanner.series(voxels, RescaleSlope=1.5))], folder / "enhanced")


def faults_of(folders, scratch):
    fixed, moving = map(mmr.read_volume, folders)
    for name, transform in (("rigid", RIGID), ("affine", AFFINE), ("deformable", Wave())):
        path = scratch / f"{name}.dcm"
        mmr.write_dicom_registration(transform, path, fixed=fixed, moving=moving)
        yield name, invalid(path) + ([] if name == "deformable" else misdirected(transform, path, folders, scratch))
    shift = np.eye(4)
    shift[:3, 3] = moving.centre_ras - fixed.centre_ras + 0.3
    resampled, folder = mmr.resample(moving, shift, like=fixed), scratch / "series"
    mmr.write_dicom_series(resampled, folder, fixed=fixed, moving=moving)
    slices = sorted(folder.iterdir())
    yield "series", invalid(slices[0]) + invalid(slices[-1]) + misread(resampled, folder, scratch)


def radiotherapy_faults(case, scratch):
    for kind, path, figures in outside.figures(*case, scratch):
        for name, value, _, _ in figures:
            print(f"  {kind}, {name}: {value:.4f}")
        missed = [f"{name} is {value:.4f}" for name, value, least, most in figures if not least <= value <= most]
        yield kind, invalid(path) + missed


def reported(fixed, moving, results):
    """Prints the results, and says whether any has a fault."""
    failed = False
    for name, faults in results:
        print(f"{moving.name} to {fixed.name}, {name}:", "\n  ".join(["FAULT", *faults]) if faults else "ok")
        failed |= bool(faults)
    return failed


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--structures", nargs=3, type=Path, action="append", default=[])
    arguments = parser.parse_args()
    failed, folders = False, arguments.folders
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for pair in [*generated_pairs(scratch), *zip(folders[::2], folders[1::2], strict=True)]:
            failed |= reported(*pair, faults_of(pair, scratch))
        real = (outside.registered(*files, scratch) for files in arguments.structures)
        for case in chain(outside.generated(scratch), real):
            failed |= reported(*case[:2], radiotherapy_faults(case, scratch))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
