"""Score MultiModalReg and its peers on trials with known answers, in one run.

Times run from volumes in memory to a transform in memory, after one untimed run of each program.
"""

import json
import math
from importlib import import_module
from pathlib import Path
from statistics import median

from measures import print_table, timed, verdict_counts
from trials import chosen_trials, phantom_trial, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.jobs.failures import one_line

OURS = "MultiModalReg"
PEERS = ("elastix", "greedy", "fireants")


def ours(arguments):
    def run(trial):
        settings = settings_of(arguments, trial)
        runs = [timed(mmr.register, trial.fixed, trial.moving, **settings) for _ in range(arguments.repeats)]
        result = runs[0][0]
        return result.transform, median(seconds for _, seconds in runs), str(result.verdict)

    return run


def peer(name):
    module = import_module(f"peer_{name}")
    return lambda trial: (*module.register(trial.fixed, trial.moving, trial.answer["model"]), "")


def programs_of(arguments):
    programs = {OURS: ours(arguments)}
    for name in PEERS if arguments.peers is None else arguments.peers:
        try:
            programs[name] = peer(name)
        except ImportError as error:
            if arguments.peers:
                raise
            print(f"{name} is left out: {error}")
    return programs


def attempt(program, run, trial):
    """A program that stops with an error has not solved the trial, and its time does not count."""
    score = {"program": program, "trial": trial.name, "kind": trial.kind}
    try:
        transform, seconds, verdict = run(trial)
        error_mm = trial.error_mm(transform)
        error_mm = math.inf if math.isnan(error_mm) else error_mm
        told = f"{error_mm:7.2f} mm {seconds:7.3f} s {verdict}"
    except Exception as error:
        error_mm, seconds, verdict, told = math.inf, None, "error", one_line(error)[-120:]
    solved = error_mm <= trial.answer["tolerance_mm"]
    print(f"{trial.name:34} {program:14} {'solved' if solved else 'missed'} {told}", flush=True)
    return score | {"solved": solved, "error_mm": error_mm, "seconds": seconds, "verdict": verdict}


def cell(scores):
    times = [score["seconds"] for score in scores if score["seconds"] is not None]
    error_mm = median(score["error_mm"] for score in scores)
    parts = [f"{sum(score['solved'] for score in scores)}/{len(scores)}"]
    parts += [f"{error_mm:.3g} mm"] if math.isfinite(error_mm) else []
    return ", ".join(parts + ([f"{median(times):.3g} s"] if times else []))


def summarise(scores, programs):
    rows = []
    for kind in dict.fromkeys(score["kind"] for score in scores):
        each = {name: [s for s in scores if (s["kind"], s["program"]) == (kind, name)] for name in programs}
        cells = [cell(each[name]) for name in programs]
        rows.append([kind, cells[0], verdict_counts(score["verdict"] for score in each[OURS]), *cells[1:]])
    print_table(["Trials: solved, median error, median time", OURS, "Verdicts", *list(programs)[1:]], rows)
    print()
    for label, solved in (("Solved", True), ("Missed", False)):
        verdicts = [score["verdict"] for score in scores if (score["program"], score["solved"]) == (OURS, solved)]
        print(f"{label}: {verdict_counts(verdicts) or 'none'}")


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: those that are installed")
    parser.add_argument("--repeats", type=int, default=1, help="runs of MultiModalReg whose median time counts")
    parser.add_argument("--json", type=Path, help="a file for each attempt's figures, one a line")
    arguments = parser.parse_args()
    programs = programs_of(arguments)
    print(mmr.select_device(settings_of(arguments).get("device", "auto")).reason)
    warm_up = phantom_trial("mr", "near", 0)
    for run in programs.values():
        run(warm_up)
    scores = []
    for trial in chosen_trials(arguments):
        scores += [attempt(name, run, trial) for name, run in programs.items()]
        if arguments.json:
            arguments.json.write_text("".join(json.dumps(score) + "\n" for score in scores))
    if not scores:
        parser.error("no trial matches")
    summarise(scores, programs)


if __name__ == "__main__":
    main()
