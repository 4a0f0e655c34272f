"""How far apart the results of one pair lie when its moving header starts in many places.

The spread is the largest, over all pairs of results, of the mean distance between where they take the trial's points.
"""

from dataclasses import replace

import numpy as np
from measures import print_table, verdict_counts
from scipy.spatial.transform import Rotation
from trials import chosen_trials, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import about


def aligning_motion(trial):
    """The rigid motion of the moving volume that best aligns the trial's points."""
    fixed, moving = trial.points_ras("fixed"), trial.points_ras("moving")
    turn, _ = Rotation.align_vectors(fixed - fixed.mean(axis=0), moving - moving.mean(axis=0))
    return about(moving.mean(axis=0), turn.as_matrix(), fixed.mean(axis=0) - moving.mean(axis=0))


def results_from_starts(trial, arguments):
    random = np.random.default_rng(arguments.seed)
    aligned, centre = aligning_motion(trial), trial.points_ras("fixed").mean(axis=0)
    for _ in range(arguments.starts):
        turn = Rotation.from_euler("xyz", random.uniform(-1, 1, 3) * arguments.degrees, degrees=True)
        motion = mmr.LinearTransform(about(centre, turn.as_matrix(), random.uniform(-1, 1, 3) * arguments.mm) @ aligned)
        moving = replace(trial.moving, ijk_to_ras=motion.matrix @ trial.moving.ijk_to_ras)
        result = mmr.register(trial.fixed, moving, **settings_of(arguments, trial))
        yield motion.inverse()(result.transform(trial.points_ras("fixed"))), result.verdict


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--starts", type=int, default=20)
    parser.add_argument("--mm", type=float, default=40, help="the largest shift from the answer on each axis")
    parser.add_argument("--degrees", type=float, default=11.5, help="the largest turn about each axis; 180 is any")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    rows = []
    for trial in chosen_trials(arguments):
        ends, verdicts = zip(*results_from_starts(trial, arguments), strict=True)
        spread_mm = max(np.linalg.norm(np.array(ends) - end, axis=2).mean(axis=1).max() for end in ends)
        worst_mm = np.linalg.norm(np.array(ends) - trial.points_ras("moving"), axis=2).mean(axis=1).max()
        rows.append((trial.name, f"{spread_mm:.3f}", f"{worst_mm:.2f}", verdict_counts(verdicts)))
        print(*rows[-1], flush=True)
    print_table([f"Trial, {arguments.starts} starts", "Spread (mm)", "Worst error (mm)", "Verdicts"], rows)


if __name__ == "__main__":
    main()
