"""What the commands print and return."""

import errno
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from ..jobs.failures import printable

if TYPE_CHECKING:
    from ..jobs.job import Job, Outcome

OK, ERROR, USAGE, FAILED, INTERRUPTED = 0, 1, 2, 3, 130
_CLOSED_PIPE = (errno.EPIPE, errno.EINVAL)  # The second is what Windows says.


def say(line: str, stream: TextIO | None = None) -> None:
    """Print one line. Neither a narrow encoding nor a closed pipe may fail work that is done."""
    stream = stream or sys.stdout
    encoding = getattr(stream, "encoding", None) or "utf-8"
    indent = line[: len(line) - len(line.lstrip(" "))]
    try:
        print(indent + printable(line).encode(encoding, "replace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        if error.errno not in _CLOSED_PIPE:
            raise
        # Python would fail once more on what is left in the buffer, and exit with a code of its own.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())


def log(line: str) -> None:
    """Tell of progress where no bar is drawn, as in a job's log."""
    if not getattr(sys.stderr, "isatty", bool)():
        say(line, sys.stderr)


def say_verdict(verdict: str, reasons: Sequence[str]) -> None:
    say(f"Verdict: {verdict}")
    for reason in reasons:
        say(f"  {reason}")


def exit_code(verdicts: Iterable[str]) -> int:
    found = set(verdicts)
    return ERROR if "error" in found else FAILED if "failed" in found else OK


@contextmanager
def progress_bar() -> Iterator[Callable[[float, str], None]]:
    """A progress callback that draws a bar if standard error is a terminal."""
    if not getattr(sys.stderr, "isatty", bool)():
        yield lambda _fraction, _message: None
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}%|{bar:24}| {elapsed} {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, dynamic_ncols=True) as bar:

        def show(fraction: float, message: str) -> None:
            bar.set_description_str(printable(message), refresh=message != bar.desc)
            bar.update(min(fraction, 1) - bar.n)

        yield show


def run_job(job: "Job", overwrite: bool) -> "Outcome":
    """Check a job's outputs, run it under a progress bar, and tell how it went."""
    from ..compute.progress import Progress
    from ..jobs.outputs import check_outputs

    check_outputs(job.outputs.values(), job.inputs.values(), overwrite, job.output_folders)
    with progress_bar() as show:
        outcome = job.run(Progress(show))
    # Beside the new outputs, an earlier run's would pass for part of this result.
    stale = [path for role, path in job.outputs.items() if role not in outcome.written and path.is_file()]
    for path in stale:
        path.unlink()
    say_verdict(outcome.verdict, outcome.full_reasons)
    if "rival" in outcome.figures:
        flags = f"--initial {name}" if (name := job.outputs.get("rival")) else "--rival R.h5, then with --initial R.h5"
        say(f"To try the rival pose, run again with {flags}.")
    for line in outcome.details:
        say(line)
    say(f"Took {outcome.figures['seconds']:.2f} s on {outcome.figures['device_reason']}")
    for role in outcome.written:
        say(f"Wrote {job.outputs[role]}")
    for path in stale:
        say(f"Removed {path}, which this run has nothing for")
    return outcome
