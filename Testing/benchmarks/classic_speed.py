"""Time the 2006 method, from volumes in memory to a transform: its passes alone, and with the verdict."""

import time
from functools import partial

import numpy as np
from trials import chosen_trials, settings_of, trial_parser

import MultiModalRegLib as mmr


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    arguments = parser.parse_args()
    device = settings_of(arguments).get("device", "auto")
    print(mmr.select_device(device).reason)
    print("| Trial | Fixed | Run | Median | Least | Nodes |\n|---|---|---|---|---|---|")
    for trial in chosen_trials(arguments, ("rigid",)):
        # The thesis held its PET fixed, so both orders are timed.
        for role, pair in (("fixed", (trial.fixed, trial.moving)), ("moving", (trial.moving, trial.fixed))):
            runs = {
                "rigid pass": partial(mmr.classic_passes, *pair, "rigid"),
                "both passes": partial(mmr.classic_passes, *pair, "both"),
                "rigid pass and verdict": partial(mmr.register, *pair, preset="classic"),
                "both passes and verdict": partial(mmr.register, *pair, preset="classic", model="deformable"),
            }
            for name, run in runs.items():
                try:
                    nodes = getattr(run(device=device), "nodes_ras", None)
                except mmr.InputError as error:
                    print(f"| {trial.name} | {role} | {name} | {error} | | |")
                    continue
                times = []
                for _ in range(arguments.repeats):
                    began = time.perf_counter()
                    run(device=device)
                    times.append(1000 * (time.perf_counter() - began))
                figures = f"{np.median(times):.1f} ms | {min(times):.1f} ms | {'' if nodes is None else len(nodes)}"
                print(f"| {trial.name} | {role} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
