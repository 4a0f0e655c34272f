"""What deformable registration promises beyond accuracy, on two scans of one visit, such as a FLAIR and a T2.

Measures how far the aligned pair is bent, the saved file, the inverse, a rigid region, and time against nodes and
samples. With ``--bone``, also the strain in the bones of a pair whose fixed scan is a CT.
"""

import tempfile
import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from measures import print_table, timed
from scipy import ndimage
from scipy.spatial.distance import pdist
from trials import FLIP

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, map_points
from MultiModalRegLib.registration.rigidity import BONE_HU

RANDOM = np.random.default_rng(0)


def points_in(volume, region, count):
    ijk = np.argwhere(region)[:, ::-1]
    return map_points(volume.ijk_to_ras, RANDOM.choice(ijk, min(count, len(ijk)), replace=False))


def distances(first, second):
    apart_mm = np.linalg.norm(first - second, axis=1)
    return f"{apart_mm.mean():.2g} / {np.percentile(apart_mm, 99):.2g} / {apart_mm.max():.2g} mm"


def strain(transform, pieces):
    """Of distances within each piece of points."""
    changes = np.concatenate([np.abs(pdist(transform(points)) / pdist(points) - 1) for points in pieces])
    return f"{changes.mean():.2%} / {np.percentile(changes, 99):.2%} / {changes.max():.2%}"


def transform_figures(name, transform, fixed, points):
    there = transform(points)
    yield f"{name}: motion beyond the matrix", distances(there, map_points(transform.matrix, points))
    yield f"{name}: least Jacobian", f"{mmr.jacobian(transform, fixed).array.min():.2f}"
    inverse = transform.inverse()
    yield f"{name}: forward then inverse", distances(inverse(there), points)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "transform.h5")
        for side, mapping, starts, ends in (("forward", transform, points, there), ("inverse", inverse, there, points)):
            _, seconds = timed(mapping.save, path)
            yield f"{name}: {side} file", f"{seconds:.2f} s, {path.stat().st_size / 1e6:.1f} MB"
            theirs = sitk.ReadTransform(str(path))
            mapped = FLIP * [theirs.TransformPoint(point) for point in FLIP * starts]
            yield f"{name}: {side} file in SimpleITK", distances(mapped, ends)


def warped(volume):
    """Bent by a smooth random field of about 4 mm, so that there is something to undo."""
    low, high = volume.corners_ras.min(axis=0), volume.corners_ras.max(axis=0)
    coefficients = RANDOM.normal(0, 7, (*np.ceil((high - low)[::-1] / 45 + 3).astype(int), 3))
    return mmr.resample(volume, mmr.DeformableTransform(np.eye(4), coefficients, affine(45 * np.eye(3), low - 45)))


def stage_seconds(fixed, moving, **settings):
    """The time from the first grid to the end, at best of three."""

    def once():
        stamps = {}
        mmr.register(fixed, moving, progress=lambda _, stage: stamps.setdefault(stage, time.perf_counter()), **settings)
        return time.perf_counter() - stamps["Deforming"]

    return min(once() for _ in range(3))


def growth(fixed, moving, tissue, usual_mm, settings):
    """Each node has eight patches of samples, so both grow with the tissue's volume over the spacing cubed."""
    voxel_mm3 = abs(np.linalg.det(fixed.ijk_to_ras))
    for share in (2, 1.4, 1, 0.7, 0.5):
        spacing_mm = share * usual_mm
        nodes = np.count_nonzero(tissue) * voxel_mm3 / spacing_mm**3
        seconds = stage_seconds(fixed, moving, node_spacing=spacing_mm, **settings)
        yield f"{spacing_mm:.1f}", f"{nodes:.0f}", f"{seconds:.3f}", f"{1e6 * seconds / nodes:.0f}"


def bone_figures(ct, moving, settings):
    labels, _ = ndimage.label(ct.array >= BONE_HU)
    sizes = np.bincount(labels.ravel())[1:]
    bones = [points_in(ct, labels == n + 1, 300) for n in np.argsort(-sizes)[:10] if sizes[n] >= 100]
    for bone in ("free", "rigid"):
        yield f"Strain in bones, {bone}", strain(mmr.register(ct, moving, bone=bone, **settings).transform, bones)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("fixed")
    parser.add_argument("moving")
    parser.add_argument("--bone", nargs=2, metavar=("CT", "MOVING"))
    parser.add_argument("--device", default="auto")
    parser.add_argument("--no-growth", action="store_true", help="leave out time against nodes and samples")
    arguments = parser.parse_args()
    settings = {"model": "deformable", "device": arguments.device}
    fixed, moving = mmr.read_volume(arguments.fixed), mmr.read_volume(arguments.moving)
    tissue = fixed.array > fixed.array.mean()
    points, bent = points_in(fixed, tissue, 5000), warped(moving)
    aligned, undone = (mmr.register(fixed, each, **settings) for each in (moving, bent))
    rows = [
        *transform_figures("Aligned", aligned.transform, fixed, points),
        *transform_figures("Warped", undone.transform, fixed, points),
    ]
    # A ball, 40 mm across, in the middle of the tissue.
    ball = mmr.Volume(np.linalg.norm(np.indices((41,) * 3) - 20, axis=0) <= 20, affine(shift=points.mean(axis=0) - 20))
    held, inside = mmr.register(fixed, bent, rigidity_mask=ball, **settings), [points_in(ball, ball.array, 500)]
    rows += [
        ("Strain in a ball, free", strain(undone.transform, inside)),
        ("Strain in a ball, as the rigidity mask", strain(held.transform, inside)),
    ]
    if arguments.bone:
        rows += bone_figures(*map(mmr.read_volume, arguments.bone), settings)
    print_table(["Figure", "Value, or mean / 99th percentile / largest"], rows)
    if not arguments.no_growth:
        times = growth(fixed, bent, tissue, aligned.deformation.node_spacing_mm, settings)
        print_table(["Node spacing (mm)", "Nodes in tissue", "Deformable stage (s)", "For each node (µs)"], times)


if __name__ == "__main__":
    main()
