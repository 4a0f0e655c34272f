"""Fit the error map's weights to the true errors of trials, and judge them on each kind while it is left out.

The bound is a weighted sum of signs of error, so its weights are a quantile regression. The verdict's share of doubtful
tissue is fitted with them: the largest at which no run with a tenth of its points over the limit is good.
"""

from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from measures import print_table
from scipy import sparse
from scipy.optimize import linprog
from scipy.stats import spearmanr
from trials import chosen_trials, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.evaluation import uncertainty
from MultiModalRegLib.evaluation.local_findings import THRESHOLDS
from MultiModalRegLib.registration import assessment

QUANTILE = 0.93  # Above nine tenths, so that a kind that was left out still reaches that.
LEAST_WEIGHT = 0.1  # Every sign keeps a say, for the kinds of failure that the trials lack.
MOST_POINTS = 500
LARGE_MM, WARNING_MM = 5, 3
VARIANTS = {"default": {}, "stiff": {"stiffness": 30}, "rigid": {"model": "rigid"}}
NAMES = list(uncertainty.WEIGHTS)


@dataclass
class Run:
    kind: str
    variant: str
    evidence: object
    points: np.ndarray
    errors_mm: np.ndarray

    def __post_init__(self):
        each = ({name: float(name == chosen) for name in NAMES} for chosen in NAMES)
        self.signs = np.transpose([uncertainty.uncertainty_of(self.evidence, one)(self.points) for one in each])

    def doubtful_share(self, weights):
        mapped = uncertainty.uncertainty_of(self.evidence, dict(zip(NAMES, weights, strict=True)))
        return mapped.chances_over(LARGE_MM).mean()


def runs_of(trial):
    points, goals = trial.points_ras("fixed")[:MOST_POINTS], trial.points_ras("moving")[:MOST_POINTS]
    for variant in VARIANTS if trial.answer["model"] == "deformable" else ["default"]:
        with patch.object(assessment, "uncertainty_of", wraps=uncertainty.uncertainty_of) as spy:
            result = mmr.register(trial.fixed, trial.moving, **{"model": trial.answer["model"], **VARIANTS[variant]})
        errors_mm = np.linalg.norm(result.transform(points) - goals, axis=1)
        yield Run(trial.kind, variant, spy.call_args.args[0], points, errors_mm)


def groups_of(runs):
    keys = dict.fromkeys((run.kind, run.variant) for run in runs)
    return {key: [run for run in runs if (run.kind, run.variant) == key] for key in keys}


def fitted_weights(runs):
    """Each group counts alike, relative to its usual error. Rigid fits of what bent count less."""
    signs, errors_mm, shares = [], [], []
    for (_, variant), group in groups_of(runs).items():
        own_mm = np.concatenate([run.errors_mm for run in group])
        share = (0.3 if variant == "rigid" else 1) / len(own_mm) / np.median(own_mm)
        signs, errors_mm = [*signs, *(run.signs for run in group)], [*errors_mm, *own_mm]
        shares += [share] * len(own_mm)
    signs, shares = np.vstack(signs), np.array(shares)
    solution = linprog(
        np.concatenate([(1 - QUANTILE) * shares @ signs, shares]),
        A_ub=sparse.hstack([-signs, -sparse.eye(len(shares))]),
        b_ub=-np.array(errors_mm),
        bounds=[(LEAST_WEIGHT, None)] * len(NAMES) + [(0, None)] * len(shares),
    )
    return solution.x[: len(NAMES)]


def fitted_share(runs, weights):
    bad = [run for run in runs if run.evidence.deformed and np.mean(run.errors_mm > LARGE_MM) >= 0.1]
    return min([0.1, *(run.doubtful_share(weights) for run in bad)])


def figures(group, weights, most_share):
    bounds_mm = np.concatenate([run.signs @ weights for run in group])
    errors_mm = np.concatenate([run.errors_mm for run in group])
    large = errors_mm > LARGE_MM
    ranks = [spearmanr(run.signs @ weights, run.errors_mm)[0] for run in group if (run.errors_mm > LARGE_MM).sum() >= 5]
    bad = [run for run in group if np.mean(run.errors_mm > LARGE_MM) >= 0.1]
    return [
        f"{np.mean(errors_mm <= bounds_mm):.0%}",
        f"{np.median(bounds_mm) / np.median(errors_mm):.1f}",
        f"{(bounds_mm[large] > WARNING_MM).sum()} of {large.sum()}",
        f"{np.mean(ranks):.2f}" if ranks else "",
        f"{sum(run.doubtful_share(weights) >= most_share for run in bad)} of {len(bad)}",
    ]


def main():
    parser = trial_parser(__doc__)
    parser.set_defaults(only=["liver-breath", "lung-warp", "mrmr-warp", "mrus-near"])
    runs = [run for trial in chosen_trials(parser.parse_args()) for run in runs_of(trial)]
    if len({run.kind for run in runs}) < 2:
        parser.error("trials of two kinds or more are needed")
    weights = fitted_weights(runs)
    print("Weights:", {name: round(float(weight), 2) for name, weight in zip(NAMES, weights, strict=True)})
    print(f"Doubtful share: at most {fitted_share(runs, weights):.3f}")
    columns = [
        "Bound holds",
        "Median bound over error",
        "Large errors warned of",
        "Rank correlation",
        "Bad runs caught",
    ]
    shipped, left_out = [], []
    for (kind, variant), group in groups_of(runs).items():
        others = [run for run in runs if run.kind != kind]
        theirs = fitted_weights(others)
        left_out.append([kind, variant, *figures(group, theirs, fitted_share(others, theirs))])
        shipped.append([kind, variant, *figures(group, list(uncertainty.WEIGHTS.values()), THRESHOLDS.doubtful_share)])
    for title, rows in (("As shipped", shipped), ("Left out", left_out)):
        print()
        print_table([title, "Run", *columns], rows)


if __name__ == "__main__":
    main()
