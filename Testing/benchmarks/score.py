"""Score MultiModalReg and its peers on trials with known answers, in one run.

A score is the mean landmark error in mm, or for labelled trials the mean Dice in percent. Times run from volumes in
memory to a transform in memory, after one untimed run of each program.
"""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from statistics import median

import numpy as np
from measures import timed
from score_tables import summarise
from trials import Trial, chosen_trials, phantom_trial, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.geometry.matrices import map_points
from MultiModalRegLib.jobs.failures import one_line

OURS = "MultiModalReg"
PEERS = ("elastix", "greedy", "deeds", "convexadam", "fireants")
ROUND_TRIPS = 20_000


@dataclass(frozen=True)
class Program:
    name: str
    models: tuple[str, ...]
    solve: Callable
    """Gives a trial's transform and seconds, and any verdict."""
    repeats: int


def programs_of(arguments):
    def ours(trial):
        settings = settings_of(arguments, trial)
        result, seconds = timed(mmr.register, trial.fixed, trial.moving, fixed_mask=trial.fixed_mask, **settings)
        return result.transform, seconds, str(result.verdict)

    programs = [Program(OURS, ("rigid", "affine", "deformable"), ours, arguments.repeats)]
    for name in PEERS if arguments.peers is None else arguments.peers:
        try:
            peer = import_module(f"peer_{name}")
            programs.append(Program(name, peer.MODELS, peer.solve, arguments.peer_repeats))
        except ImportError as error:
            if arguments.peers:
                raise
            print(f"{name} is left out: {error}")
    return programs


def warm_up(program):
    phantom = phantom_trial("mr", "near", 0)
    halved = np.diag([2, 2, 2, 1])
    volumes = {name: mmr.Volume(v.array[::2, ::2, ::2], v.ijk_to_ras @ halved) for name, v in phantom.volumes.items()}
    model = program.models[0]
    program.solve(Trial("phantom-breath" if model == "deformable" else phantom.name, volumes, {"model": model}))


def soundness(transform, fixed):
    """Over the whole fixed grid: the least change of volume, and the worst miss of forward then inverse."""
    points = map_points(fixed.ijk_to_ras, np.random.default_rng(0).uniform(0, fixed.size - 1, (ROUND_TRIPS, 3)))
    return {
        "least_jacobian": float(mmr.jacobian(transform, fixed).array.min()),
        "round_trip_mm": float(np.linalg.norm(transform.inverse()(transform(points)) - points, axis=1).max()),
    }


def attempt(program, trial, with_soundness):
    """A program that stops with an error has the worst score, and its time does not count."""
    unit, worst = ("Dice", 0.0) if trial.labelled else ("mm", math.inf)
    record = {"program": program.name, "trial": trial.name, "kind": trial.kind, "unit": unit}
    try:
        transform, seconds, *verdict = program.solve(trial)
        seconds = median([seconds, *(program.solve(trial)[1] for _ in range(program.repeats - 1))])
        score = trial.score(transform)
        record |= {"score": worst if math.isnan(score) else score, "seconds": seconds, "verdict": "".join(verdict)}
        told = f"{score:7.2f} {unit:4} {seconds:7.3f} s {record['verdict']}"
        if with_soundness:
            record |= soundness(transform, trial.fixed)
            told += f", least Jacobian {record['least_jacobian']:.2f}, round trip {record['round_trip_mm']:.2g} mm"
    except Exception as error:
        record |= {"score": worst, "seconds": None, "verdict": "error"}
        told = one_line(error)[-120:]
    record["solved"] = None if trial.labelled else record["score"] <= trial.answer["tolerance_mm"]
    outcome = {None: "", True: "solved", False: "missed"}[record["solved"]]
    print(f"{trial.name:40} {program.name:14} {outcome:6} {told}", flush=True)
    return record


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, help="default: those that are installed")
    parser.add_argument("--repeats", type=int, default=1, help="runs of MultiModalReg whose median time counts")
    parser.add_argument("--peer-repeats", type=int, default=1, help="runs of a peer whose median time counts")
    parser.add_argument("--folds", action="store_true", help="check our deformations for folds, and their inverses")
    parser.add_argument("--json", type=Path, help="a file for each attempt's figures, one a line")
    arguments = parser.parse_args()
    programs = programs_of(arguments)
    print(mmr.select_device(settings_of(arguments).get("device", "auto")).reason)
    for program in programs:
        warm_up(program)
    records = []
    for trial in chosen_trials(arguments):
        model = trial.answer["model"]
        for program in (each for each in programs if model in each.models):
            records.append(attempt(program, trial, arguments.folds and (program.name, model) == (OURS, "deformable")))
        if arguments.json:
            arguments.json.write_text("".join(json.dumps(record) + "\n" for record in records))
    if not records:
        parser.error("no trial matches")
    summarise(records)


if __name__ == "__main__":
    main()
