"""The time of ``evaluate`` on two label maps of 512x512x200 voxels with 100 structures, beside SimpleITK's recipe.

python Testing/benchmarks/evaluation.py
"""

import time

import numpy as np
import SimpleITK as sitk

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine

SHAPE, SPACING_MM, STRUCTURES = (200, 512, 512), np.array([0.8, 0.8, 2.0]), 100


def labels() -> np.ndarray:
    """Balls with radii of 8 to 45 mm in a body."""
    voxels, random = np.zeros(SHAPE, np.uint8), np.random.default_rng(0)
    z, y, x = (step * (np.arange(count) - count / 2) for step, count in zip(SPACING_MM[::-1], SHAPE, strict=True))
    voxels[:, np.hypot(y[:, None] / 130, x / 180) < 1] = 1
    for value in range(2, STRUCTURES + 1):
        centre, radius = random.uniform(-1, 1, 3) * (170, 80, 120), random.uniform(8, 45)
        axes = [axis - middle for axis, middle in zip((z, y, x), centre, strict=True)]
        near = [np.flatnonzero(np.abs(axis) < radius) for axis in axes]
        squares = np.ix_(*(axis[indices] ** 2 for axis, indices in zip(axes, near, strict=True)))
        voxels[np.ix_(*near)] = np.where(sum(squares) < radius**2, value, voxels[np.ix_(*near)])
    return voxels


def main() -> None:
    voxels, to_ras = labels(), affine(np.diag(SPACING_MM))
    for apart_mm in (5, 40):
        pair = mmr.Volume(voxels, to_ras), mmr.Volume(voxels, affine(shift=(apart_mm, 0, 0)) @ to_ras)
        began, used = time.perf_counter(), time.process_time()
        found = mmr.evaluate(affine(shift=(apart_mm - 1.6, 0.8, 0)), labels=pair)
        took = f"{time.perf_counter() - began:.1f} s, {time.process_time() - used:.1f} s of CPU"
        print(f"{apart_mm} mm apart before: {took}, for {len(found.labels.each)} structures before and after")
    image = sitk.GetImageFromArray(voxels) == 2
    began, used = time.perf_counter(), time.process_time()
    sitk.SignedMaurerDistanceMap(image, squaredDistance=False, useImageSpacing=True)
    took = f"{time.perf_counter() - began:.1f} s, {time.process_time() - used:.1f} s of CPU"
    print(f"SimpleITK: {took}, for one of the {3 * STRUCTURES} distance maps that it needs")


if __name__ == "__main__":
    main()
