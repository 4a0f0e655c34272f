"""Peak host memory of a process that registers one trial, against the bound. For Linux."""

from measures import memory_bound_mb, print_table, register_alone
from trials import chosen_trials, settings_of, trial_parser


def main():
    arguments = trial_parser(__doc__).parse_args()
    closest = {}
    for trial in chosen_trials(arguments):
        *_, peak_mb = register_alone(trial.fixed, trial.moving, settings_of(arguments, trial))
        bound_mb = memory_bound_mb(trial.fixed, trial.moving)
        print(f"{trial.name:34} {peak_mb:6.0f} MB of {bound_mb:.0f}", flush=True)
        closest[trial.kind] = max(closest.get(trial.kind, ()), (peak_mb / bound_mb, peak_mb, bound_mb))
    rows = [(kind, f"{peak:.0f}", f"{bound:.0f}", f"{share:.0%}") for kind, (share, peak, bound) in closest.items()]
    print_table(["Trial closest to its bound", "Peak (MB)", "Bound (MB)", "Share"], rows)


if __name__ == "__main__":
    main()
