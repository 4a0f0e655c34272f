"""Resampling and inversion beside SimpleITK, at several sizes, and what a harsh deformation of a 1 mm brain costs.

Times are the process's CPU seconds, at best of three, unless ``--wall`` is given. Set MULTIMODALREG_THREADS=1 to
compare on one thread. Run it from the repository's root, with that on PYTHONPATH.
"""

import tempfile
import time
from argparse import ArgumentParser
from functools import partial
from pathlib import Path

import numpy as np
import peer_simpleitk as peer
import SimpleITK as sitk
from measures import print_table
from Testing.compute.fixtures import centred, motion
from Testing.io.outside_readers import mapped_by_itk, mapped_by_mrml
from Testing.transforms.wild import wild_deformation

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.boxes import blank
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.phantoms.torso import mr_ct_pair
from MultiModalRegLib.transforms.sampling import displacements

RANDOM = np.random.default_rng(0)


def seconds(work, clock, repeats=3):
    times = []
    while len(times) < repeats and sum(times) < 2:
        began = clock()
        work()
        times.append(clock() - began)
    return min(times)


def beside_simpleitk(side, device, folder, only):
    grid = blank((side,) * 3, centred((side,) * 3, 300 / side))
    volume = mmr.resample(mr_ct_pair(0).fixed, like=grid)
    linear = mmr.LinearTransform(motion(1, 5, 10))
    bent = mmr.DeformableTransform(linear.matrix, RANDOM.normal(0, 3, (24, 24, 24, 3)), centred((24, 24, 24), 15))
    floats = mmr.Volume(volume.array.astype(np.float32), volume.ijk_to_ras)

    def field():
        return mmr.FieldTransform(displacements(linear.inverse() @ bent, grid), grid.ijk_to_ras)

    for name, source, transform, kind in (
        ("linear", volume, linear, "linear"),
        ("linear, float32", floats, linear, "linear"),
        ("labels", volume, linear, "labels"),
        ("cubic", volume, linear, "cubic"),
        ("B-spline", volume, bent, "linear"),
        ("field", volume, None, "linear"),
    ):
        if not only or name in only:
            transform = transform or field()
            ours = partial(mmr.resample, source, transform, grid, interpolation=kind, device=device)
            yield f"Resample, {name}", ours, peer.resampling(source, transform, grid, kind, folder)
    for name in ("inverse B-spline", "inverse field"):
        if not only or name in only:
            transform = field() if "field" in name else linear.inverse() @ bent
            yield (
                f"Invert, {name[8:]}",
                partial(displacements, transform.inverse(), grid, device),
                peer.inverting(transform, grid),
            )


def harsh(clock, folder):
    coarse = wild_deformation((61, 73, 61), 3, steps=7)
    grid = blank((182, 218, 182), coarse.grid_to_ras @ np.diag([1 / 3] * 3 + [1]))
    transform = mmr.DeformableTransform(
        coarse.matrix, displacements(np.linalg.inv(coarse.matrix) @ coarse, grid), grid.ijk_to_ras
    )
    parts = transform.matrix, transform.coefficients, transform.grid_to_ras
    yield "Lattice", f"{transform.domain.array.size:,} points, {transform.domain.spacing_mm[0]:.2f} mm apart"
    changes = mmr.jacobian(transform, grid).array
    yield "Jacobian", f"{changes.min():.3f} to {changes.max():.1f}"
    yield "Largest displacement", f"{np.linalg.norm(transform.coefficients, axis=-1).max():.0f} mm"
    yield "Construct and invert", f"{1e3 * seconds(lambda: mmr.DeformableTransform(*parts).inverse(), clock):.2f} ms"
    points = map_points(grid.ijk_to_ras, RANDOM.uniform(0, grid.size, (1_000_000, 3)))
    there = transform(points)
    yield "A million scattered points", f"{seconds(partial(transform, points), clock):.2f} s"
    yield "The same, back", f"{seconds(partial(transform.inverse(), there), clock):.2f} s"
    yield "Forward then inverse", f"{np.linalg.norm(transform.inverse()(there) - points, axis=1).max():.1g} mm"
    path = folder / "harsh.h5"
    yield "Saving", f"{seconds(partial(transform.save, path), clock):.2f} s, {path.stat().st_size / 1e6:.0f} MB"
    yield "Reading", f"{seconds(partial(mmr.read_transform, path), clock):.2f} s"
    for name, reader in (("SimpleITK", mapped_by_itk), ("MRML", mapped_by_mrml)):
        yield (
            f"The file in {name}",
            f"{np.linalg.norm(reader(path, points[:5000]) - there[:5000], axis=1).max():.1g} mm",
        )


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sides", nargs="*", type=int, default=[128, 256, 384], help="voxels along a cube's side")
    parser.add_argument("--only", nargs="*", help="such as linear, labels, field or 'inverse field'")
    parser.add_argument("--harsh", action="store_true", help="only the harsh deformation")
    parser.add_argument("--wall", action="store_true")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    clock = time.perf_counter if arguments.wall else time.process_time
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    with tempfile.TemporaryDirectory() as folder:
        if arguments.harsh:
            return print_table(["Figure", "Value"], harsh(clock, Path(folder)))
        rows = []
        for side in arguments.sides:
            for name, *works in beside_simpleitk(side, arguments.device, Path(folder), arguments.only):
                ours, theirs = (seconds(work, clock) for work in works)
                rows.append((name, side, f"{1e3 * ours:.0f}", f"{1e3 * theirs:.0f}", f"{theirs / ours:.1f}"))
        return print_table(["Work", "Side", "Ours (ms)", "SimpleITK (ms)", "Ratio"], rows)


if __name__ == "__main__":
    main()
