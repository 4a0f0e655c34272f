"""Whether Slicer shows what the engine found, under each arrangement of parent transforms.

The moving volume is resampled by Slicer's volumes logic through the result's node and compared with ours, before and
after a round trip through an .mrb file. Differences are means, as a share of the intensity range. "Node" is how far the
displayed moving points are from where the engine's transform puts them; "Inverse" is the most by which
Slicer's inverse of the node misses the way back; "Error" is against the trial's answer. Under a warped parent our
resampling is VTK's too, so there it is "Node" that compares two independent things.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import slicer
from measures import print_table
from trials import chosen_trials, settings_of, trial_parser

sys.path.append(str(Path(__file__).resolve().parents[2]))

from Testing.scene import mrml
from Testing.stand_ins.scenes import Session

from MultiModalRegLib.scene import SceneLogic


def compare(trial, parents, settings):
    session = Session()
    scene = session.scene
    fixed, moving = (
        mrml.volume_node(scene, trial.volumes[name].array, trial.volumes[name].ijk_to_ras, name)
        for name in ("fixed", "moving")
    )
    mrml.give_parents(scene, fixed, moving, parents, trial.fixed.centre_ras)
    start, targets = moving.GetParentTransformNode(), mrml.shown(fixed, trial.points_ras("fixed"))
    done = SceneLogic(scene).register(fixed, moving, resample=True, **settings)
    done.apply()
    by_node = mrml.mapped(mrml.mapped(targets, None, done.transform_node), start, None)
    node_mm = np.linalg.norm(by_node - done.result.transform(targets), axis=1)
    back = mrml.mapped(mrml.mapped(by_node, None, start), done.transform_node, None)
    inverse_mm = np.linalg.norm(back - targets, axis=1).max()
    error_mm = np.linalg.norm(mrml.shown(moving, trial.points_ras("moving")) - targets, axis=1).mean()
    ours = slicer.util.arrayFromVolume(done.resampled_node).copy()
    scene.RemoveNode(done.resampled_node)
    differences = [mrml.resampling_difference(session, ours, moving, fixed)]
    with tempfile.TemporaryDirectory() as folder:
        session.save(Path(folder, "scene.mrb"))
        session.load(Path(folder, "scene.mrb"))
    loaded = [scene.GetFirstNodeByName(name) for name in ("moving", "fixed")]
    differences.append(mrml.resampling_difference(session, ours, *loaded))
    session.close()
    figures = (node_mm.mean(), node_mm.max(), inverse_mm, *differences)
    return done.verdict, f"{error_mm:.2f}", *(f"{figure:.1e}" for figure in figures)


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--parents", nargs="+", default=mrml.PARENTS, choices=mrml.PARENTS)
    arguments = parser.parse_args()
    rows = [
        (trial.name, parents, *compare(trial, parents, settings_of(arguments, trial)))
        for trial in chosen_trials(arguments)
        for parents in arguments.parents
    ]
    distances = ["Error (mm)", "Node, mean (mm)", "Node, largest (mm)", "Inverse (mm)"]
    print_table(["Trial", "Parents", "Verdict", *distances, "Difference", "After .mrb"], rows)


if __name__ == "__main__":
    main()
