"""Score mosaics on trials with known answers: by default as they come, or each model, strategy, measure and optimiser.

python Testing/benchmarks/mosaic_study.py TRIALS... [--elastix] [--compare models strategies ...] [--set ...]

A mosaic trial holds view00, view01 and so on. Its answer has ``mosaic_points`` and ``view_points`` for each view, in
LPS, and its error is that of its worst view. The closing error is that of the last view against the first, in a loop,
measured between the two. A trial whose answer says ``deformable`` is bent, unless a model is set.
"""

import time
from collections import defaultdict

import numpy as np
from measures import print_table, verdict_counts
from trials import FLIP, Trial, chosen_trials, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import affine, nearest_orthogonal
from MultiModalRegLib.mosaicing.options import MOSAIC_SETTINGS, PAIR_METRICS, VOXEL_METRICS
from MultiModalRegLib.phantoms.fans import phantom_views

STRATEGIES = MOSAIC_SETTINGS["strategy"].choices[::-1]
COMPARISONS = {
    "models": [{"model": name} for name in MOSAIC_SETTINGS["model"].choices],
    "strategies": [
        *({"strategy": name} for name in STRATEGIES),
        {"strategy": "semi-simultaneous", "neighbours": "separate"},
    ],
    "measures": [
        {"strategy": name, "metric": metric}
        for metric in PAIR_METRICS[1:] + VOXEL_METRICS
        for name in STRATEGIES
        if metric in PAIR_METRICS or ("simultaneous" in name and metric != "voxel-ncc")
    ],
    "optimisers": [
        {"strategy": name, "optimiser": optimiser}
        for optimiser in MOSAIC_SETTINGS["optimiser"].choices
        for name in ("sequential", "simultaneous")
    ],
    "shadows": [{"shadows": name} for name in MOSAIC_SETTINGS["shadows"].choices],
    "local": [{"search": "local", "strategy": name} for name in STRATEGIES],
}
PHANTOMS = {
    "chain": (4, "chain", True),
    "ring": (6, "ring", True),
    "loop": (12, "loop", True),
    "untracked": (4, "chain", False),
}


def mosaic_trials(arguments):
    yield from chosen_trials(arguments, ("mosaic",))
    for kind, (count, layout, tracked) in PHANTOMS.items():
        if not arguments.folders and any(f"mosaic-{kind}-phantom".startswith(start) for start in arguments.only):
            phantom = phantom_views(count, layout, tracked=tracked, spacing_mm=1.25)
            seen = [truth(points) for truth, points in zip(phantom.truths, phantom.points, strict=True)]
            answer = {"tolerance_mm": 2.0, "mosaic_points": phantom.points * FLIP, "view_points": seen * FLIP}
            yield Trial(f"mosaic-{kind}-phantom", dict(enumerate(phantom.views)), answer)


def errors_mm(trial, transforms):
    """Of the worst view, and of the last against the first."""
    places, seen = ([np.array(each) * FLIP for each in trial.answer[f"{side}_points"]] for side in ("mosaic", "view"))
    worst = max(np.linalg.norm(each(a) - b, axis=1).mean() for each, a, b in zip(transforms, places, seen, strict=True))
    if trial.kind != "mosaic-loop":
        return worst, np.nan
    a, b = places[-1].mean(axis=0), seen[-1].mean(axis=0)
    turn = nearest_orthogonal((seen[-1] - b).T @ (places[-1] - a))
    truth, between = mmr.LinearTransform(affine(turn, b - turn @ a)), (places[0] + places[-1]) / 2
    return worst, np.linalg.norm((transforms[-1] @ transforms[0].inverse())(between) - truth(between), axis=1).mean()


def ours(settings, clock, compounded):
    def run(views, model):
        began = clock()
        stitched = mmr.mosaic(views, **{"model": model} | settings)
        if compounded and any(view.placed for view in stitched.views):
            stitched.compound()
        return stitched.transforms, clock() - began, str(stitched.verdict)

    return run


def summary(label, scores, tolerance_mm=2.0):
    errors = np.array([score["error"] for score in scores])
    closing = [score["closing"] for score in scores if score["kind"] == "mosaic-loop"]
    return [
        label,
        f"{np.count_nonzero(errors <= tolerance_mm)}/{len(scores)}",
        f"{np.median(errors):.2f}",
        f"{errors.max():.2f}",
        f"{np.median(closing):.2f}" if closing else "",
        f"{np.median([score['seconds'] for score in scores]):.3f}",
        verdict_counts(score["verdict"] for score in scores),
        sum(score["verdict"] == "good" and score["error"] > tolerance_mm for score in scores),
    ]


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--compare", nargs="+", choices=COMPARISONS, default=[], help="without compounding")
    parser.add_argument("--elastix", action="store_true", help="also chain elastix from view to view")
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, for a machine that is busy")
    arguments = parser.parse_args()
    clock, common = time.process_time if arguments.cpu_time else time.perf_counter, settings_of(arguments)
    variants = [variant for name in arguments.compare for variant in COMPARISONS[name]] or [{}]
    programs = {
        ", ".join(variant.values()) or "MultiModalReg": ours(common | variant, clock, not arguments.compare)
        for variant in variants
    }
    if arguments.elastix:
        from mosaic_elastix import chain

        programs["chained elastix"] = lambda views, _: (*chain(views, clock), "")
    mmr.mosaic(phantom_views(2).views, **common).compound()
    scores = defaultdict(list)
    for trial in mosaic_trials(arguments):
        model = "deformable" if trial.answer.get("deformable") else "rigid"
        for label, run in programs.items():
            transforms, seconds, verdict = run(list(trial.volumes.values()), model)
            error, closing = errors_mm(trial, transforms)
            score = {"kind": trial.kind, "error": error, "closing": closing, "seconds": seconds, "verdict": verdict}
            scores[label].append(score)
            print(f"{trial.name:26} {label:36} {error:7.2f} mm {seconds:7.3f} s {verdict}", flush=True)
    rows = []
    for label, each in scores.items():
        for kind in [] if set(arguments.compare) - {"models"} else sorted({score["kind"] for score in each}):
            rows.append(summary(f"{label}, {kind}", [score for score in each if score["kind"] == kind]))
        rows.append(summary(label, each))
    header = [
        "",
        "Within 2 mm",
        "Median (mm)",
        "Worst (mm)",
        "Loop closing (mm)",
        "Time (s)",
        "Verdicts",
        "Wrong but good",
    ]
    print_table(header, rows)


if __name__ == "__main__":
    main()
