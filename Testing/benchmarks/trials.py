"""Trials with known answers, from a folder or from phantoms, and the arguments that choose them.

A trial is a folder of ``.nrrd`` volumes with an ``answer.json``, or the same packed in one ``.npz`` file. A pair holds
``fixed`` and ``moving``; its answer has ``model``, ``tolerance_mm``, and matching ``fixed_points`` and
``moving_points`` in LPS. A labelled pair holds ``fixed_labels`` and ``moving_labels`` instead of points. What a user
would know is passed on: a ``fixed_mask``, and ``subjects`` in the answer.
A trial's name is its kind, such as ``petct-near``, and then its case.
"""

import json
from argparse import ArgumentParser
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

import MultiModalRegLib as mmr
from MultiModalRegLib.phantoms.torso import phantom_pair

FLIP = np.array([-1.0, -1.0, 1.0])
PHANTOM_STARTS = {"near": (30, 10), "far": (250, 150)}
PHANTOM_TOLERANCES_MM = {"pet": 3.0, "mr": 1.0}


@dataclass(frozen=True)
class Trial:
    name: str
    volumes: dict
    answer: dict

    @property
    def kind(self):
        return "-".join(self.name.split("-")[:2])

    @property
    def fixed(self):
        return self.volumes["fixed"]

    @property
    def moving(self):
        return self.volumes["moving"]

    @property
    def fixed_mask(self):
        return self.volumes.get("fixed_mask")

    @property
    def labelled(self):
        return "fixed_labels" in self.volumes

    def points_ras(self, side):
        return np.array(self.answer[f"{side}_points"]) * FLIP

    def error_mm(self, transform):
        return float(np.linalg.norm(transform(self.points_ras("fixed")) - self.points_ras("moving"), axis=1).mean())

    def dice(self, transform):
        """In percent: the mean over the labels that both have, carried to the fixed grid by nearest voxel."""
        fixed, moving = self.volumes["fixed_labels"], self.volumes["moving_labels"]
        carried = mmr.resample(moving, transform, fixed, interpolation="labels", fill=0).array
        labels = np.setdiff1d(np.intersect1d(fixed.array, moving.array), 0).astype(int)

        def voxels(values):
            return np.bincount(values.ravel().astype(int), minlength=labels.max() + 1)[labels]

        return float(np.mean(200 * voxels(carried[carried == fixed.array]) / (voxels(carried) + voxels(fixed.array))))

    def score(self, transform):
        return self.dice(transform) if self.labelled else self.error_mm(transform)

    def pack(self, path):
        arrays = {f"{name}.voxels": volume.array for name, volume in self.volumes.items()}
        matrices = {f"{name}.ijk_to_ras": volume.ijk_to_ras for name, volume in self.volumes.items()}
        np.savez_compressed(
            path, answer=np.frombuffer(json.dumps(self.answer).encode(), np.uint8), **arrays, **matrices
        )


def read_answer(path):
    if path.is_dir():
        return json.loads((path / "answer.json").read_text())
    with np.load(path) as packed:
        return json.loads(packed["answer"].tobytes())


def read_trial(path):
    if path.is_dir():
        volumes = {file.stem: mmr.read_volume(file) for file in sorted(path.glob("*.nrrd"))}
        return Trial(path.name, volumes, read_answer(path))
    with np.load(path) as packed:
        names = [key.removesuffix(".voxels") for key in packed if key.endswith(".voxels")]
        volumes = {name: mmr.Volume(packed[f"{name}.voxels"], packed[f"{name}.ijk_to_ras"]) for name in names}
    return Trial(path.stem, volumes, read_answer(path))


def phantom_trial(contrast, start, seed):
    shift_mm, degrees = PHANTOM_STARTS[start]
    pair = phantom_pair("ct", contrast, seed=seed, shift_mm=shift_mm, degrees=degrees)
    return trial_of(f"{contrast}phantom-{start}-{seed}", pair, PHANTOM_TOLERANCES_MM[contrast])


def trial_of(name, pair, tolerance_mm):
    answer = {
        "model": "rigid",
        "tolerance_mm": tolerance_mm,
        "fixed_points": (pair.points * FLIP).tolist(),
        "moving_points": (pair.truth(pair.points) * FLIP).tolist(),
    }
    return Trial(name, {"fixed": pair.fixed, "moving": pair.moving}, answer)


def chosen_trials(arguments, models=("rigid", "affine", "deformable")):
    """One at a time, so that memory holds no more."""

    def wanted(name):
        return any(fnmatch(name, f"{pattern}*") for pattern in arguments.only)

    for folder in arguments.folders:
        for path in sorted(folder.iterdir()):
            is_trial = path.suffix == ".npz" or (path / "answer.json").is_file()
            if is_trial and wanted(path.name) and read_answer(path)["model"] in models:
                yield read_trial(path)
    if not arguments.folders and "rigid" in models:
        for contrast in PHANTOM_TOLERANCES_MM:
            for start in PHANTOM_STARTS:
                for seed in range(3):
                    if wanted(f"{contrast}phantom-{start}-{seed}"):
                        yield phantom_trial(contrast, start, seed)


def trial_parser(description):
    parser = ArgumentParser(description=description)
    parser.add_argument("folders", nargs="*", type=Path, help="folders of trials; without any, phantoms are generated")
    parser.add_argument("--only", nargs="+", default=[""], metavar="START", help="how names start; * is a wildcard")
    text = "options for register, such as search=local device=cuda"
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=VALUE", help=text)
    return parser


def settings_of(arguments, trial=None):
    known = {name: trial.answer[name] for name in ("model", "subjects") if name in trial.answer} if trial else {}
    return known | dict(setting.split("=", 1) for setting in arguments.set)
