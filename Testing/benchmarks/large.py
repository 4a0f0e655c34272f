"""Time and peak host memory of a pair as it is, and with its fixed volume on a grid of ten times as many voxels.

Without a folder, the pair is a PET-CT phantom of 512x512x83 and 128x128x83 voxels. For Linux.
"""

from statistics import median

import numpy as np
from measures import memory_bound_mb, print_table, register_alone
from trials import chosen_trials, settings_of, trial_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine
from MultiModalRegLib.phantoms.torso import pet_ct_pair


def finer(volume, times):
    size = np.rint(volume.size * np.cbrt(times)).astype(int)
    matrix = volume.ijk_to_ras @ affine(np.diag((volume.size - 1) / (size - 1)))
    return mmr.resample(volume, like=mmr.Volume(np.broadcast_to(np.uint8(0), size[::-1]), matrix), device="cpu")


def main():
    parser = trial_parser(__doc__)
    parser.set_defaults(only=["fullsize"])
    parser.add_argument("--times", type=float, default=10, help="how many times as many voxels")
    parser.add_argument("--both", action="store_true", help="enlarge the moving volume too")
    arguments = parser.parse_args()
    if arguments.folders:
        trials = chosen_trials(arguments)
    else:
        trials = [trial_of("phantom", pet_ct_pair(size=(512, 512, 83), moving_size=(128, 128, 83)), 3.0)]
    rows = []
    for trial in trials:
        large = (
            finer(trial.fixed, arguments.times),
            finer(trial.moving, arguments.times) if arguments.both else trial.moving,
        )
        for pair in ((trial.fixed, trial.moving), large):
            result, seconds, peak_mb = register_alone(*pair, settings_of(arguments, trial), repeats=4)
            voxels = sum(volume.array.size for volume in pair)
            figures = f"{median(seconds[1:]):.3f}", f"{peak_mb:.0f}", f"{memory_bound_mb(*pair):.0f}"
            score = f"{trial.score(result.transform):.2f}"
            rows.append((trial.name, f"{voxels / 1e6:.0f}", *figures, score, result.verdict, result.device))
            print(result.device_reason, flush=True)
    header = ["Trial", "Million voxels", "Warm (s)", "Peak (MB)", "Bound (MB)", "mm or Dice", "Verdict", "Device"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
