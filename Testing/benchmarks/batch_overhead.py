"""What a batch adds to the sum of its rows: the manifest, fingerprints, records and the summary.

A row's own time is that of its job, from reading the files to writing the transform and the report. Both are
taken in the same run.
"""

import contextlib
import io
import tempfile
from pathlib import Path
from unittest.mock import patch

from measures import print_table, timed
from trials import chosen_trials, phantom_trial, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib import cli
from MultiModalRegLib.jobs.pair import PairJob


def write_manifest(trials, folder, arguments):
    lines = []
    for index, trial in enumerate(trials):
        for role, volume in trial.volumes.items():
            mmr.write_volume(volume, folder / f"{index}-{role}.{arguments.format}")
        cells = {role: f"{index}-{role}.{arguments.format}" for role in trial.volumes} | settings_of(arguments, trial)
        lines += [cells.values()] if lines else [cells.keys(), cells.values()]
    (folder / "manifest.csv").write_text("".join(",".join(line) + "\n" for line in lines))
    return ["batch", str(folder / "manifest.csv"), "--output", str(folder / "out")]


def timed_batch(command):
    """The seconds of the whole batch, and those of each row that ran."""
    rows, run = [], PairJob.run

    def timed_run(*arguments):
        outcome, seconds = timed(run, *arguments)
        rows.append(seconds)
        return outcome

    with patch.object(PairJob, "run", timed_run), contextlib.redirect_stdout(io.StringIO()) as told:
        code, seconds = timed(cli.main, command)
    if code == 1:
        raise SystemExit(told.getvalue())
    return seconds, rows


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--format", default="nii.gz", help="of the inputs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        timed_batch(write_manifest([phantom_trial("mr", "near", 0)], Path(first), arguments))
        command = write_manifest(chosen_trials(arguments), Path(second), arguments)
        seconds, rows = timed_batch(command)
        resume_seconds, _ = timed_batch(command)
    row = (len(rows), f"{sum(rows):.2f}", f"{seconds:.2f}", f"{seconds / sum(rows) - 1:.1%}", f"{resume_seconds:.3f}")
    print_table(["Rows", "Their sum (s)", "Batch (s)", "Added", "Resuming with nothing to do (s)"], [row])


if __name__ == "__main__":
    main()
