"""Where a registration's time goes: kernels against the host, and how often the host waits for the device."""

import time
from collections import Counter

from measures import print_table
from trials import chosen_trials, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import run_on, select_device

CALLS = ("_launch", "write", "read")


def profile(trial, settings):
    """The calls of each kind, the seconds inside each kind, and all seconds. A GPU's time is that of its reads."""
    workspace_type = run_on(settings.get("device", "auto"), lambda workspace, _: type(workspace))
    counts, seconds = Counter(), Counter()
    originals = {name: getattr(workspace_type, name) for name in CALLS}

    def counted(name):
        def call(*arguments):
            began = time.perf_counter()
            originals[name](*arguments)
            counts[name] += 1
            seconds[name] += time.perf_counter() - began

        return call

    for name in CALLS:
        setattr(workspace_type, name, counted(name))
    try:
        result = mmr.register(trial.fixed, trial.moving, fixed_mask=trial.volumes.get("fixed_mask"), **settings)
    finally:
        for name, original in originals.items():
            setattr(workspace_type, name, original)
    return counts, seconds, result.seconds


def main(words=None):
    arguments = trial_parser(__doc__).parse_args(words)
    print(select_device(settings_of(arguments).get("device", "auto")).reason)
    rows = []
    for trial in chosen_trials(arguments, ("rigid",)):
        runs = [profile(trial, settings_of(arguments, trial)) for _ in range(3)]
        counts, seconds, total = min(runs, key=lambda run: run[2])
        times = (total, *(seconds[name] for name in CALLS), total - seconds.total())
        rows.append([trial.name, *(counts[name] for name in CALLS), *(f"{1e3 * each:.1f}" for each in times)])
    counted = ["Launches", "Uploads", "Reads"]
    print_table(["Trial", *counted, "All, ms", *(f"{name}, ms" for name in counted), "Python, ms"], rows)


if __name__ == "__main__":
    main()
