"""Store one of everything that users keep, made from phantoms, with the values that it must go on giving.

Run it once for each release, from that release's checkout:

    PYTHONPATH=MultiModalReg:. python store.py Testing/released/VERSION
"""

import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from Testing.scene import mrml
from Testing.stand_ins.scenes import Session

import MultiModalRegLib as mmr
from MultiModalRegLib.cli import main as command_line
from MultiModalRegLib.phantoms.torso import mr_ct_pair
from MultiModalRegLib.scene import SceneLogic
from MultiModalRegLib.scene.parameters import Parameters

CHECKOUT = Path(mmr.__file__).parents[2]


def store_transforms(pair, points):
    rigid = mmr.register(pair.fixed, pair.moving).transform
    bent = mmr.register(pair.fixed, pair.moving, model="deformable", node_spacing=120).transform
    transforms = {"rigid.h5": rigid, "rigid.tfm": rigid, "rigid.mat": rigid, "deformable.h5": bent}
    for name, transform in transforms.items():
        transform.save(name)
    return {name: transform(points).tolist() for name, transform in transforms.items()}


def store_headers(pair):
    voxels = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
    volume = mmr.Volume(voxels, pair.moving.ijk_to_ras, modality="US", padding=-7, oriented=False)
    names = ["header.nrrd", "header.mha", "header.nii"]
    for name in names:
        mmr.write_volume(volume, name)
    return {"files": names, "ijk_to_ras": volume.ijk_to_ras.tolist()}


def store_scene(pair, points):
    session = Session()
    logic, parameters = SceneLogic(session.scene), Parameters(session.scene)
    fixed, moving = logic.add_volume(pair.fixed, "CT"), logic.add_volume(pair.moving, "MR")
    follower = mrml.point_list(session.scene, pair.truth(points))
    follower.SetName("Points")
    done = logic.register(fixed, moving, model="affine", followers=[follower])
    for name, node in {"fixed": fixed, "moving": moving, "result": done.transform_node}.items():
        parameters.choose(name, node)
    parameters.set_text("option.model", "affine")
    session.save(Path("scene.mrb").absolute())
    session.close()
    return {
        "verdict": str(done.verdict),
        "reasons": list(done.reasons),
        "before": pair.truth(points).tolist(),
        "after": done.result.transform.inverse()(pair.truth(points)).tolist(),
    }


def store_batch(pair):
    mmr.write_volume(pair.fixed, "ct.nii.gz")
    mmr.write_volume(pair.moving, "mr.nii.gz")
    Path("cohort.csv").write_text("id,fixed,moving\np01,ct.nii.gz,mr.nii.gz\n")
    assert command_line(["batch", "cohort.csv", "--output", "results"]) == 0


def store_examples():
    pages = {}
    for page in [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]:
        if blocks := re.findall(r"^```.*?^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
            pages[page.name] = "\n\n".join(blocks)
    Path("examples.txt").write_text("\n".join(f"== {name}\n\n{text}\n" for name, text in pages.items()), "utf-8")


def main():
    Path(sys.argv[1]).mkdir()
    os.chdir(sys.argv[1])
    pair = mr_ct_pair(size=(32, 24, 28), shift_mm=30, degrees=15)
    # Few grey values keep the files small.
    coarse = {side: getattr(pair, side) for side in ("fixed", "moving")}
    pair = replace(
        pair, **{side: replace(each, array=(each.array // 32 * 32).astype(np.int16)) for side, each in coarse.items()}
    )
    points = pair.points[:: len(pair.points) // 4]
    expected = {
        "points": points.tolist(),
        "transforms": store_transforms(pair, points),
        "headers": store_headers(pair),
        "scene": store_scene(pair, points),
    }
    store_batch(pair)
    store_examples()
    Path("expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
