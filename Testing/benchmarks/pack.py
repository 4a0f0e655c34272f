"""Pack trials as compressed .npz files, which the benchmarks read with numpy alone."""

from pathlib import Path

from peer_grids import start_of
from trials import chosen_trials, trial_parser


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--output", type=Path, required=True, help="the folder for the packed trials")
    parser.add_argument("--starts", action="store_true", help="add greedy's affine fit, for peers that start from it")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    for trial in chosen_trials(arguments, ("rigid", "affine", "deformable", "mosaic")):
        path = arguments.output / f"{trial.name}.npz"
        if arguments.starts and trial.answer["model"] == "deformable":
            start_of(trial)
        trial.pack(path)
        print(f"{path} {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
