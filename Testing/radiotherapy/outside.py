"""Structures and dose from DICOM to DICOM by the command line, as plastimatch and highdicom read them."""

import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import SimpleITK as sitk
from Testing.io.outside_readers import itk_ijk_to_ras
from Testing.radiotherapy import objects
from Testing.radiotherapy.objects import OBLIQUE, RIGID, ball, dice

import MultiModalRegLib as mmr
from MultiModalRegLib.cli import main


def generated(folder):
    """A scan, another with the structures on it, and the transform between them."""
    objects.scan(folder / "target", (36, 80, 72), (0.9, 0.9, 1.5))
    objects.scan(folder / "oblique", (36, 80, 72), (0.9, 0.9, 1.5), OBLIQUE, Modality="MR")
    objects.scan(folder / "planning")
    marks = [("POINT", np.ones((1, 3))), ("OPEN_NONPLANAR", OBLIQUE[[0, 1, 2, 0]] * [[1], [2], [3], [4]])]
    rois = {"Shell": ball(19.3) + ball(9.3), "Tumeur à gauche": ball(12.3, (6, 0, 30)), "Empty": [], "Marks": marks}
    structures = objects.saved(objects.structure_set(rois, SpecificCharacterSet="ISO_IR 100"), folder / "rt.dcm")
    RIGID.save(folder / "rigid.tfm")
    for target in ("target", "oblique"):
        yield folder / target, folder / "planning", structures, folder / "rigid.tfm"


def registered(fixed, moving, structures, folder):
    """As ``generated``, with the registration object that ``register`` writes for two real scans as the transform."""
    transform = Path(tempfile.mkdtemp(dir=folder), "registration.dcm")
    command("register", fixed, moving, "--transform", transform.with_suffix(".h5"), "--dicom-registration", transform)
    return fixed, moving, structures, transform


def command(*words):
    if main(list(map(str, words))):
        raise SystemExit(f"This failed: {words}")


def inputs(moving, path, folder):
    """The structures, the same as highdicom's SEG, and a dose that peaks on the edge of the first."""
    scan, structures = mmr.read_volume(moving), mmr.read_structures(path)
    names = [each.name for each in structures if each.region]
    pixels = np.stack([structures.mask(name, like=scan).array for name in names], axis=-1)
    uids = [each.image[1] for each in scan.source.slices]
    objects.highdicom_segmentation(moving, pixels, names, order=uids).save_as(folder / "seg.dcm")
    corners = structures[names[0]].region.corners_ras * objects.FLIP
    first, extent = corners.min(axis=0) - 20, np.ptp(corners, axis=0) + 40
    count, peak = int(extent[:2].max() / 2) + 1, first + extent * (0.65, 0.5, 0.4)
    dose = objects.dose(first, np.arange(0, extent[2], 2), count=count, peak=peak, width=extent.min() / 3)
    return {"RTSTRUCT": path, "SEG": folder / "seg.dcm", "RTDOSE": objects.saved(dose, folder / "dose.dcm")}


def by_plastimatch(path, scan, *flags):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(scan, Path(folder, "in"), copy_function=shutil.copyfile)
        Path(folder, "in").chmod(0o700)
        shutil.copy(path, Path(folder, "in", "object.dcm"))
        subprocess.run(["plastimatch", "convert", "--input", "in", *flags], cwd=folder, check=True, capture_output=True)
        images = {file.stem: sitk.ReadImage(file) for file in Path(folder).rglob("*.mha")}
    return {name: volume_of(image) for name, image in images.items()}


def volume_of(image):
    return mmr.Volume(sitk.GetArrayFromImage(image), itk_ijk_to_ras(image))


def mean_dose(dose, mask):
    return float(mmr.resample(dose, like=mask).array[mask.array].mean())


def figures(fixed, moving, structures, transform, folder):
    """For each kind of object: the carried file, and named figures with the least and the most that they may be."""
    sources = inputs(moving, structures, folder)
    outputs = {kind: folder / f"carried-{kind}.dcm" for kind in sources}
    for kind, source in sources.items():
        command("apply", transform, source, "--like", fixed, "--output", outputs[kind], "--overwrite")
    target, origin = mmr.read_volume(fixed), mmr.read_volume(moving)
    doses = mmr.read_volume(sources["RTDOSE"]), mmr.read_volume(outputs["RTDOSE"])
    # plastimatch 1.9 transposes the axes of an oblique dose, so it is asked about axial scans only.
    axial = np.allclose(np.abs(np.diag(target.ijk_to_ras)[:3]), target.spacing_mm)
    if axial:
        (theirs,) = by_plastimatch(outputs["RTDOSE"], fixed, "--output-dose-img", "dose.mha").values()
    else:
        stored = sitk.ReadImage(outputs["RTDOSE"], sitk.sitkFloat32)
        theirs = volume_of(stored * float(pydicom.dcmread(outputs["RTDOSE"]).DoseGridScaling))
    difference = np.abs(mmr.resample(replace(theirs, kind="dose"), like=doses[1]).array - doses[1].array).max()
    yield "RTDOSE", outputs["RTDOSE"], [("largest difference from the outside reader, Gy", difference, 0, 0.01)]

    seg = highdicom.seg.segread(outputs["SEG"])
    frames = seg.get_pixels_by_source_instance(
        [each.image[1] for each in target.source.slices], assert_missing_frames_are_empty=True
    )
    outside = {"SEG": {each.SegmentLabel: frames[..., n] > 0 for n, each in enumerate(seg.SegmentSequence)}}
    outside["RTSTRUCT"] = {}
    if axial:
        masks = by_plastimatch(outputs["RTSTRUCT"], fixed, "--output-prefix", "masks")
        outside["RTSTRUCT"] = {name: mmr.resample(mask, like=target).array > 0 for name, mask in masks.items()}
    for kind, masks in outside.items():
        before, after = mmr.read_structures(sources[kind]), mmr.read_structures(outputs[kind])
        found = []
        for name in (each.name for each in before if each.region):
            pair = before.mask(name, like=origin), after.mask(name, like=target)
            found += [
                (f"{name}: volume ratio", after[name].volume_ml / before[name].volume_ml, 0.99, 1.01),
                (f"{name}: mean dose ratio", mean_dose(doses[1], pair[1]) / mean_dose(doses[0], pair[0]), 0.99, 1.01),
            ]
            if masks:
                found.append((f"{name}: Dice with the outside reader", dice(masks[name], pair[1].array), 0.98, 1))
        yield kind, outputs[kind], found
