"""Motion correction: precision and speed beside elastix and ANTs, dynamic PET, activation, and long series.

    python Testing/benchmarks/motion.py BOLD.nii.gz [--pet-anatomy T1.nii.gz] [--device cpu] [--peers] [PART]...

The parts are copies, speed, real, activation, pet and length. --peers needs itk-elastix and antspyx.
"""

import argparse
import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from measures import print_table, resident_mb, timed, verdict_counts
from scipy import ndimage

import MultiModalRegLib as mmr

sys.path.append(str(Path(__file__).parents[2]))
from Testing.moving_series import PET_SECONDS, copies, dynamic_pet, random_motions, tissue_points

MOVERS = {"B-spline": {"order": 3}, "linear": {"order": 1, "mode": "grid-constant"}}
PEER_FRAMES = 12


def ours(frames, reference, device):
    """The result and the median time of three runs, after one that loads the kernels."""
    runs = [timed(mmr.correct_motion, frames, reference, device=device) for _ in range(4)]
    return runs[-1][0], np.median([seconds for _, seconds in runs[1:]])


def moved_copies(bold, arguments):
    """60 copies of a frame, moved by up to 2 mm and 2 degrees on each axis, with 2% noise."""
    rows = []
    for mover, interpolation in MOVERS.items():
        simulation = copies(bold[0], random_motions(bold[0], 60, 2, 2), **interpolation)
        result, seconds = ours(simulation.frames, 0, arguments.device)
        found = {"MultiModalReg": (simulation.errors_mm(result.transforms), seconds / 60)}
        if arguments.peers:
            some = replace(simulation, frames=simulation.frames[:PEER_FRAMES], motions=simulation.motions[:PEER_FRAMES])
            for name, peer in (("elastix", by_elastix), ("ANTs", by_ants)):
                transforms, seconds = peer(some.frames)
                found[name] = some.errors_mm(transforms), seconds / PEER_FRAMES
        for name, (errors, seconds) in found.items():
            ratio = seconds / found["MultiModalReg"][1]
            figures = f"{np.median(errors[1:]):.3f}", f"{errors.max():.3f}", f"{1e3 * seconds:.2f}", f"{ratio:.0f}x"
            rows.append((mover, name, *figures))
    print_table(("Moved by", "Tool", "Median (mm)", "Worst (mm)", "ms a frame", "Of our time"), rows)


def by_elastix(frames):
    import peer_elastix

    transforms, seconds = zip(*(peer_elastix.register(frames[0], frame, "rigid") for frame in frames), strict=True)
    return transforms, sum(seconds)


def ants_correction(frames, to_first):
    """What ``ants.motion_correction`` returns with its defaults, and its time."""
    import ants

    with tempfile.TemporaryDirectory() as folder:
        mmr.write_time_series(frames, Path(folder, "frames.nii"))
        image = ants.image_read(str(Path(folder, "frames.nii")))
    return timed(ants.motion_correction, image, ants.slice_image(image, 3, 0) if to_first else None)


def by_ants(frames):
    result, seconds = ants_correction(frames, to_first=True)
    return [mmr.read_transform(files[0]) for files in result["motion_parameters"]], seconds


def speed(bold, arguments):
    """500 frames in memory, in the scanner's type."""
    simulation = copies(bold[0], random_motions(bold[0], 50, 2, 2), order=1)
    frames = [replace(frame, array=frame.array.astype(np.int16)) for frame in simulation.frames * 10]
    result, seconds = ours(frames, "mean", arguments.device)
    _, resampling = timed(lambda: sum(1 for _ in result.corrected()))
    print_table(
        ("Device", "ms a frame", "To resample it"), [(result.device, f"{2 * seconds:.2f}", f"{2 * resampling:.2f}")]
    )


def real_run(bold, arguments):
    """The variance over time, in the brain, as a share of that before."""
    bold = [replace(frame, array=frame.array.astype(np.float32)) for frame in bold]  # ANTs rounds nothing either.
    before = np.array([frame.array for frame in bold])
    brain = before.mean(axis=0) > before.mean()
    result = mmr.correct_motion(bold, device=arguments.device)
    after = {
        f"MultiModalReg, {kind}": np.array([frame.array for frame in result.corrected(interpolation=kind)], np.float32)
        for kind in ("cubic", "linear")
    }
    if arguments.peers:
        found, _ = ants_correction(bold, to_first=False)
        after["ANTs, linear, its default"] = found["motion_corrected"].numpy().T
        moves = zip(bold, (mmr.read_transform(files[0]) for files in found["motion_parameters"]), strict=True)
        after["ANTs' transforms, cubic"] = np.array(
            [mmr.resample(*each, interpolation="cubic").array for each in moves]
        )
    inner = brain & ndimage.binary_erosion(np.ones_like(brain))
    rows = [
        (name, *(f"{frames.var(axis=0)[part].mean() / before.var(axis=0)[part].mean():.3f}" for part in (brain, inner)))
        for name, frames in after.items()
    ]
    print_table(("Tool", "Variance left", "Without the outermost voxels"), rows)


def activation(bold, arguments):
    """100 still frames with 2% noise, in which a region is 3% brighter in every other block of ten."""
    frame = bold[0]
    brain, (k, j, i) = frame.array > frame.array.mean(), np.indices(frame.array.shape)
    middle, edge = ndimage.center_of_mass(brain), np.flatnonzero(brain.any(axis=(0, 1)))[-1]
    regions = {
        "None": np.zeros_like(brain),
        "A ball inside": brain & (np.square([k - middle[0], j - middle[1] - 8, i - middle[2] + 10]).sum(axis=0) < 49),
        "A ball at the edge": brain & (np.square([k - middle[0], j - middle[1], i - edge]).sum(axis=0) < 100),
        "One half": brain & (i > middle[2]),
    }
    still = copies(frame, np.tile(np.eye(4), (100, 1, 1)), order=0, mode="nearest").frames
    active, points, rows = np.arange(100) // 10 % 2 == 1, tissue_points(frame), []
    for name, region in regions.items():
        gain = np.float32(1 + 0.03 * region)
        frames = [
            replace(each, array=each.array * gain) if on else each for each, on in zip(still, active, strict=True)
        ]
        row = [name]
        for metric in ("auto", "mi"):
            result = mmr.correct_motion(frames, metric=metric, device=arguments.device)
            places = np.array([transform(points) for transform in result.transforms])
            following_mm = np.linalg.norm(places[active].mean(axis=0) - places[~active].mean(axis=0), axis=1).mean()
            correlation = np.abs(np.corrcoef(result.parameters.T, active)[-1, :-1]).max()
            row += [f"{following_mm:.4f}", f"{correlation:.2f}"]
        rows.append(row)
    print_table(("Active", "Motion that follows (mm)", "Largest correlation", "With mi (mm)", "Correlation"), rows)


def pet(bold, arguments):
    """A brain on 2 mm voxels whose frames each move by up to 3 mm and 3 degrees on each axis."""
    if arguments.pet_anatomy is None:
        return
    t1 = mmr.read_volume(arguments.pet_anatomy)
    level = t1.array / np.percentile(t1.array[t1.array > 0], 95)
    white = np.clip((level - 0.72) / 0.18, 0, 1)
    grey = np.clip((level - 0.35) / 0.25, 0, 1) - white
    grey, white = (ndimage.gaussian_filter(np.float32(each), 2.1)[::2, ::2, ::2] for each in (grey, white))
    outside = ndimage.distance_transform_edt(level[::2, ::2, ::2] < 0.05)
    k, j, i = np.indices(grey.shape) - np.reshape(grey.shape, (3, 1, 1, 1)) / 2
    sinus, carotids = (outside > 0) & (outside < 4) & (abs(i) < 2), (np.hypot(j - 5, abs(i) - 8) < 2) & (k < -12)
    parts = sinus | carotids, (outside > 4) & (outside < 7), np.square([k, j - 6, abs(i) - 11]).sum(axis=0) < 36
    vessels, scalp, striatum = (ndimage.gaussian_filter(np.float32(part), 1) for part in parts)
    blood = vessels + 0.05 * grey + 0.02 * (white + scalp)
    tracers = {
        "Trapped in grey matter": [blood, 0.1 * grey + 0.05 * (white + scalp), grey + 0.3 * white + 0.1 * scalp],
        "Contrast that reverses": [blood, grey + 0.3 * white, 0.05 * grey + 0.45 * white + 0.1 * scalp + striatum],
    }
    grid, rows = mmr.Volume(grey, t1.ijk_to_ras @ np.diag([2, 2, 2, 1])), []
    motions = random_motions(grid, len(PET_SECONDS), 3, 3, seed=5)
    for name, compartments in tracers.items():
        for rate in (3e4, 1e4, 3e3):
            simulation, counts = dynamic_pet(np.array(compartments), grid.ijk_to_ras, motions, rate)
            result, seconds = timed(mmr.correct_motion, simulation.frames, -1, device=arguments.device)
            errors = simulation.errors_mm(result.transforms, -1)[counts > 0] / grid.spacing_mm.min()
            figures = f"{np.median(errors):.2f}", f"{errors.max():.2f}", verdict_counts(result.verdicts)
            rows.append((name, counts[counts > 0].min(), *figures, f"{seconds:.2f}"))
    print_table(("Tracer", "Fewest counts", "Median (voxels)", "Worst", "Verdicts", "Seconds"), rows)


def length(bold, arguments):
    """From a file to a file, each in a new process."""
    simulation = copies(bold[0], random_motions(bold[0], 20, 2, 2), order=1)
    frames, rows = [replace(frame, array=frame.array.astype(np.int16)) for frame in simulation.frames], []
    for count in (200, 2000):
        with tempfile.TemporaryDirectory() as folder:
            mmr.write_time_series(frames * (count // 20), Path(folder, "in.nii.gz"))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                figures = process.submit(file_to_file, Path(folder), arguments.device).result()
        rows.append((count, *(f"{figure:.2f}" for figure in figures)))
    print_table(("Frames", "Seconds to align", "To resample and write", "Peak MB"), rows)


def file_to_file(folder, device):
    series = mmr.read_time_series(folder / "in.nii.gz")
    mmr.correct_motion(series[:2], device=device)
    result = mmr.correct_motion(series, device=device)
    _, seconds = timed(mmr.write_time_series, result.corrected(), folder / "out.nii.gz")
    return result.seconds, seconds, resident_mb(peak=True)


PARTS = {
    "copies": moved_copies,
    "speed": speed,
    "real": real_run,
    "activation": activation,
    "pet": pet,
    "length": length,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bold", type=Path)
    parser.add_argument("parts", nargs="*", help=f"Any of {', '.join(PARTS)}. Default: all.")
    parser.add_argument("--pet-anatomy", type=Path, help="A T1 brain without its skull, on 1 mm voxels.")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_intermixed_args()
    for part in arguments.parts or PARTS:
        print(PARTS[part].__doc__)
        PARTS[part](mmr.read_time_series(arguments.bold), arguments)
