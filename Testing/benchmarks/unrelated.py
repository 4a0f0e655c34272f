"""Verdicts on volumes that do not belong together. None should be good.

Each trial's fixed volume meets white noise, smooth noise, and moving volumes of other subjects, all centred on it.
A subject is a case's name up to its first number.
"""

import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
from measures import print_table, verdict_counts
from scipy.ndimage import gaussian_filter
from trials import chosen_trials, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine


def subject(trial):
    return re.match(r"\D*\d*", trial.name.split("-", 2)[-1])[0] if "phantom" not in trial.kind else "phantom"


def strangers(trial, others, random):
    noise = random.standard_normal(trial.moving.array.shape, np.float32)
    yield "white noise", "", mmr.Volume(noise, trial.moving.ijk_to_ras)
    yield "smooth noise", "", mmr.Volume(gaussian_filter(noise, 4), trial.moving.ijk_to_ras)
    by_kind = defaultdict(list)
    for other in others:
        if subject(other) != subject(trial):
            by_kind[other.kind].append(other)
    for kind, candidates in by_kind.items():
        other = candidates[random.integers(len(candidates))]
        yield kind, other.name, other.moving


def main():
    arguments = trial_parser(__doc__).parse_args()
    trials, random = list(chosen_trials(arguments)), np.random.default_rng(0)
    verdicts = defaultdict(list)
    for trial in trials:
        for kind, name, moving in strangers(trial, trials, random):
            centred = affine(shift=trial.fixed.centre_ras - moving.centre_ras) @ moving.ijk_to_ras
            result = mmr.register(trial.fixed, replace(moving, ijk_to_ras=centred), **settings_of(arguments))
            print(f"{trial.name:34} {name or kind:34} {result.verdict}", flush=True)
            verdicts[trial.kind, kind].append(result.verdict)
    print_table(["Fixed from", "Moving from", "Verdicts"], [(*pair, verdict_counts(v)) for pair, v in verdicts.items()])
    print(f"\nAll: {verdict_counts(verdict for some in verdicts.values() for verdict in some)}")


if __name__ == "__main__":
    main()
