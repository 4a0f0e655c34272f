"""How much of the distance from a hybrid scanner's PET-CT alignment is the metric's own bias.

Each folder holds the DICOM folders ``CT`` and ``PET`` of one examination. Beside the real PET stands a twin that is
aligned exactly: each CT value is replaced by the mean uptake at that value, which is then blurred as a scanner would,
put on the PET's grid and given noise. A second twin also has the real PET's hot spots, which no CT value predicts.
"""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
from measures import print_table
from scipy.ndimage import gaussian_filter

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import map_points

BLUR_MM = 3.5
METRICS = ("mi", "auto")


def twins(ct, pet):
    hot = np.percentile(pet.array, 90)
    uptake = mmr.resample(pet, like=ct).array.clip(max=hot)
    classes = (ct.array.clip(-1000, 1000).astype(int) + 1000) // 25
    means = np.bincount(classes.ravel(), uptake.ravel()) / np.maximum(np.bincount(classes.ravel()), 1)
    blurred = gaussian_filter(means[classes].astype(np.float32), BLUR_MM / ct.spacing_mm[::-1])
    clean = mmr.resample(mmr.Volume(blurred, ct.ijk_to_ras), like=pet, fill=np.nan).array
    noisy = clean * np.random.default_rng(0).normal(1, 0.15, clean.shape).astype(np.float32)
    return [replace(pet, array=array) for array in (noisy, noisy + np.maximum(pet.array - hot, 0))]


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    rows = []
    for folder in parser.parse_args().folders:
        ct, pet = mmr.read_volume(folder / "CT"), mmr.read_volume(folder / "PET")
        points = map_points(ct.ijk_to_ras, np.argwhere(ct.array > -300)[::997, ::-1])
        results = [mmr.register(ct, each, metric=metric) for each in (pet, *twins(ct, pet)) for metric in METRICS]
        rows.append([folder.name, *(np.linalg.norm(r.transform(points) - points, axis=1).mean() for r in results)])
    rows.append(["Median", *np.median([row[1:] for row in rows], axis=0)])
    columns = [f"{kind}, {metric}" for kind in ("Real", "Twin", "Twin with hot spots") for metric in METRICS]
    print_table(["Tissue moved, mm", *columns], [[row[0], *(f"{mm:.1f}" for mm in row[1:])] for row in rows])


if __name__ == "__main__":
    main()
