"""Rows on a Dask cluster. Workers only stage their files; the batch alone moves them into place."""

import secrets
from collections.abc import Sequence
from concurrent.futures import CancelledError
from contextlib import suppress

from ..compute.progress import Progress
from ..errors import InputError
from ..jobs.failures import printable
from ..jobs.job import Outcome
from .tasks import Finished, RowTask, perform

_CONNECT_SECONDS = 10


def run_on_cluster(address: str, tasks: Sequence[RowTask], progress: Progress) -> Finished:
    try:
        from distributed import Client, KilledWorker, wait
    except ModuleNotFoundError:
        raise InputError("A cluster needs Dask. Install MultiModalReg with its dask extra.") from None
    if not address.strip():
        raise InputError("The scheduler's address is empty.")
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"The Dask scheduler at {address} cannot be reached ({error}).") from error
    with client:
        run = secrets.token_hex(4)
        keys = [f"multimodalreg-{run}{index}" for index in range(len(tasks))]
        pending = {future: index for index, future in enumerate(client.map(perform, tasks, key=keys))}
        while pending:
            workers = len(client.nthreads())
            progress(1 - len(pending) / len(tasks), f"On {workers} workers" if workers else "Waiting for workers")
            with client.as_current(), suppress(TimeoutError, CancelledError):
                wait(list(pending), timeout=1, return_when="FIRST_COMPLETED")
            for future in [future for future in pending if future.done()]:
                try:
                    result = future.result()
                except KilledWorker:
                    reason = "Each worker that tried this row died. It may need more memory than they have."
                    result = Outcome("error", [reason])
                except Exception as error:
                    reason = printable(f"The cluster failed: {type(error).__name__}: {error}")
                    result = Outcome("error", ["The cluster failed."], private_reasons=[reason])
                yield pending.pop(future), result
                future.release()
