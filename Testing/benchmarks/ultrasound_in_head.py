"""Places small fans of simulated ultrasound in a whole, real head, from a tracker's error of up to 6 mm and 6 degrees.

Run as ``python -m Testing.benchmarks.ultrasound_in_head``. The echoes come from the scan itself, so the answer is exact
and the task is easier than with a real probe.
"""

from argparse import ArgumentParser

import numpy as np
from scipy.ndimage import center_of_mass
from scipy.spatial.transform import Rotation
from Testing.benchmarks.measures import print_table
from Testing.registration.cases import apart_mm, moved, places, ultrasound_of

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import about, map_points


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("head", help="an MR of a whole head")
    parser.add_argument("--fans", type=int, default=6)
    parser.add_argument("--mm", type=float, default=70, help="the depth of each fan")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()
    head, random, rows = mmr.read_volume(arguments.head), np.random.default_rng(0), []
    middle = map_points(head.ijk_to_ras, center_of_mass(head.array)[::-1])
    for seed in range(arguments.fans):
        centre = middle + random.uniform((-25, -35, 10), (25, 25, 35))
        fan = ultrasound_of(head, centre, arguments.mm, 128, seed)
        turn = Rotation.from_euler("xyz", random.uniform(-6, 6, 3), degrees=True)
        truth, points = about(centre, turn.as_matrix(), random.uniform(-6, 6, 3)), places(fan)[fan.array > 0][::200]
        goals = map_points(truth, points)
        for model in ("rigid", "deformable"):
            result = mmr.register(head, moved(fan, truth), model=model, device=arguments.device)
            errors_mm = (f"{apart_mm(found, goals).mean():.2f}" for found in (points, result.transform(points)))
            rows.append((seed, model, *errors_mm, result.metric, result.verdict, f"{result.seconds:.2f}"))
    print_table(["Fan", "Model", "Before (mm)", "After (mm)", "Metric", "Verdict", "Seconds"], rows)


if __name__ == "__main__":
    main()
