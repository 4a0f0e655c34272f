"""Feed damaged files to the readers. Each must be read, or refused with an InputError, quickly and in little memory.

    python -m Testing.io.fuzz FINDINGS_FOLDER [--seconds 600] [--seed 0] [READER]...

Each reader gets that much CPU time, in turns. Files that fail are kept in the folder. Needs Linux.
"""

import argparse
import faulthandler
import itertools
import os
import random
import re
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
from pydicom import uid as uids
from Testing.io import samples, scanner, transform_samples
from Testing.io.scanner import noise, save, series
from Testing.radiotherapy import samples as structures

import MultiModalRegLib as mmr
from MultiModalRegLib.io.point_files import read_points

TURN_SECONDS, SECONDS_A_FILE, MEMORY_BYTES = 2, 5, 2**29
WORDS = [
    b"0",
    b"-1",
    b"1e308",
    b"1e-320",
    b"nan",
    b"inf",
    b"2147483647",
    b"900",
    b"9" * 30,
    b"",
    b"none",
    b"[]",
    b"\xff",
]
NUMBERS = [
    np.array(value).astype(order + kind).tobytes()
    for order in "<>"
    for kind, values in {
        "i2": (0, 1, -1, 4, 999, 2**15 - 1),
        "i4": (0, 1, -1, 2**16, 2**31 - 1),
        "f4": (np.nan, np.inf, 1e38, 1e-38),
        "f8": (np.nan, 1e308),
    }.items()
    for value in values
]


def enhanced(folder, syntax=None):
    dataset = scanner.enhanced(series(noise((3, 32, 32)) // 99))
    return samples.dicom_file(scanner.compressed(dataset, syntax, folder) if syntax else dataset, folder)


def time_series(folder, name):
    mmr.write_time_series([mmr.Volume(noise((3, 2, 2), seed), np.eye(4)) for seed in range(3)], folder / name)
    return folder / name


SEEDS = {
    "nrrd": [lambda f: samples.by_itk(f / "v.nrrd"), lambda f: samples.by_itk(f / "v.nhdr", True)],
    "metaimage": [lambda f: samples.by_itk(f / "v.mha"), lambda f: samples.by_itk(f / "v.mhd", True)],
    "nifti": [
        lambda f: samples.two_forms(f / "v.nii", samples.OBLIQUE, np.eye(4), (1, 2)),
        lambda f: samples.by_nibabel(nibabel.Nifti2Image, f / "v.nii"),
        lambda f: samples.by_nibabel(nibabel.Nifti1Image, f / "v.nii.gz"),
        lambda f: samples.by_nibabel(nibabel.AnalyzeImage, f / "v.hdr"),
    ],
    "mgh": [lambda f: samples.by_nibabel(nibabel.MGHImage, f / "v.mgh")],
    "minc": [lambda f: samples.minc1(f / "v.mnc"), lambda f: samples.by_itk(f / "v.mnc")],
    "tiff": [lambda f: samples.tiff(f / "v.tif"), lambda f: samples.tiff(f / "v.tif", samples.OME)],
    "archives": [
        partial(samples.archive, kind=kind, slices=series(noise((3, 2, 2)))) for kind in ("zip", "tar", "gztar")
    ],
    "dicom": [
        lambda f: save(series(noise((3, 2, 2)), RescaleSlope=2, RescaleIntercept=-9, AcquisitionNumber=1), f) / "IM1",
        lambda f: samples.dicom_file(scanner.enhanced(series(noise((3, 2, 2)))), f),
        lambda f: samples.dicom_file(samples.ultrasound(samples.region((0.03, 0.03)), SpacingBetweenSlices=1), f),
        lambda f: samples.dicom_file(samples.united_imaging(series(noise((5, 2, 2))), 3, 2), f),
    ],
    "compressed": [
        partial(enhanced, syntax=syntax)
        for syntax in (uids.RLELossless, uids.JPEGLosslessSV1, uids.JPEGLSLossless, uids.JPEG2000Lossless)
    ],
    "rtstruct": [structures.structure_set, partial(structures.structure_set, delimited=True)],
    "seg": [
        partial(structures.segmentation, kind=kind, delimited=kind == "FRACTIONAL")
        for kind in ("BINARY", "FRACTIONAL", "LABELMAP")
    ],
    "series": [partial(time_series, name=name) for name in ("v.nii", "v.nii.gz", "v.seq.nrrd")],
    "layers": [structures.layers],
    "dose": [structures.dose],
    "undo": [lambda f: samples.undo(f / "v.undo")],
    "points": [
        lambda f: samples.markups(f / "p.mrk.json"),
        lambda f: samples.written(f / "p.csv", 'label,r,a,s,defined\n"A, b",1.5,2,3,1\nB,4,-5,6,1\n'),
        lambda f: samples.written(f / "p.fcsv", "# CoordinateSystem = LPS\n1,1.5,2,3,0,0,0,1,1,1,0,A,,,2,0\n"),
    ],
    **transform_samples.SEEDS,
}
READERS = {
    "series": lambda path: list(mmr.read_time_series(path)),
    "points": lambda path: (points := read_points(path)).text_with(points.ras),
    "undo": mmr.read_undo,
}
READERS |= dict.fromkeys(("rtstruct", "seg", "layers"), structures.use)
READERS |= dict.fromkeys(transform_samples.SEEDS, transform_samples.use)


def mutated(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice((1, 1, 1, 2, 3, 8))):
        # Headers come first.
        place = int(len(data) * rng.random() ** rng.choice((1, 3)))
        words = list(re.finditer(rb"[\w.+-]+", data[:4000]))
        change = rng.randrange(7)
        if change == 0:
            data[place : place + 1] = rng.randbytes(1)
        elif change in (1, 2):
            number, place = rng.choice(NUMBERS), place // 2 * 2
            data[place : place + len(number)] = number
        elif change in (3, 4) and words:
            word, text = rng.choice(words), rng.choice(WORDS)
            # Binary formats need their offsets kept.
            data[word.start() : word.end()] = text.ljust(len(word[0]))[: len(word[0])] if change == 3 else text
        elif change == 5:
            del data[place : place + rng.choice((1, 4, 30, len(data)))]
        else:
            start = rng.randrange(len(data) + 1)
            data[place:place] = data[start : start + rng.choice((1, 8, 60))]
    return bytes(data)


def turn(name, seeds, rng, findings, tally):
    """Runs in a child process, since a library may crash. The file in hand stays behind if it does."""
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while time.process_time() < TURN_SECONDS:
        path, content = rng.choice(seeds)
        path.write_bytes(mutated(content, rng))
        os.write(tally, b".")
        signal.setitimer(signal.ITIMER_PROF, SECONDS_A_FILE)
        try:
            READERS.get(name, mmr.read_volume)(path)
        except mmr.InputError:
            pass
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            kept = findings / f"{name}-{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
            shutil.copytree(path.parent, kept, dirs_exist_ok=True)
            (kept.parent / f"{kept.name}.txt").write_text(traceback.format_exc(), "utf-8")
        path.write_bytes(content)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("findings", type=Path)
    parser.add_argument("readers", nargs="*", default=list(SEEDS))
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    arguments.findings.mkdir(exist_ok=True)
    faulthandler.enable()
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as scratch:
        seeds, spent = {}, dict.fromkeys(arguments.readers, 0.0)
        for name in spent:
            paths = [make(Path(tempfile.mkdtemp(dir=scratch))) for make in SEEDS[name]]
            seeds[name] = [(path, path.read_bytes()) for path in paths]
            for path in paths:
                READERS.get(name, mmr.read_volume)(path)
        for number in itertools.count():
            name, label = min(spent, key=spent.get), f"{arguments.seed}-{number}"
            if spent[name] >= arguments.seconds:
                break
            with Path(scratch, name).open("ab") as tally:
                if not (child := os.fork()):
                    turn(name, seeds[name], random.Random(label), arguments.findings, tally.fileno())
                    os._exit(0)
                _, status, usage = os.wait4(child, 0)
            spent[name] += usage.ru_utime + usage.ru_stime
            for path, content in seeds[name]:
                if status and path.read_bytes() != content:
                    shutil.copytree(path.parent, arguments.findings / f"{name}-signal{status % 128}-{label}")
                path.write_bytes(content)
            print(f"{name}: {Path(scratch, name).stat().st_size} files in {spent[name]:.0f} s of CPU time", flush=True)
    return int(any(arguments.findings.iterdir()))


if __name__ == "__main__":
    sys.exit(main())
