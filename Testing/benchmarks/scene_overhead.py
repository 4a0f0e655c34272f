"""What going through an MRML scene adds to the engine's time, with both volumes under chains of linear parents.

The engine's time is taken inside the same call, so that its own spread does not count. The views show the fusion.
"""

import statistics
import sys
from pathlib import Path

from measures import print_table, timed
from trials import chosen_trials, settings_of, trial_parser

sys.path.append(str(Path(__file__).resolve().parents[2]))

from Testing.scene import mrml
from Testing.stand_ins.scenes import Session

from MultiModalRegLib.scene import SceneLogic


def measure(trial, settings, repeats):
    session = Session()
    logic = SceneLogic(session.scene)
    nodes = [mrml.volume_node(session.scene, volume.array, volume.ijk_to_ras) for volume in (trial.fixed, trial.moving)]
    mrml.give_parents(session.scene, *nodes, "chains", trial.fixed.centre_ras)
    logic.show_fusion(*nodes)
    logic.register(*nodes, **settings)
    runs = [timed(logic.register, *nodes, **settings) for _ in range(repeats)]
    session.close()
    engine = statistics.median(done.result.seconds for done, _ in runs)
    return engine, statistics.median(seconds - done.result.seconds for done, seconds in runs)


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    rows = []
    for trial in chosen_trials(arguments):
        engine, added = measure(trial, settings_of(arguments, trial), arguments.repeats)
        within = "yes" if added <= max(0.1 * engine, 0.02) else "no"
        rows.append((trial.name, f"{1000 * engine:.0f}", f"{1000 * added:.1f}", f"{added / engine:.1%}", within))
    print_table(["Trial", "Engine (ms)", "Added (ms)", "Added", "Within 10% or 20 ms"], rows)


if __name__ == "__main__":
    main()
