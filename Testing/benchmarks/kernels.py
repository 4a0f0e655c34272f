"""The three hottest kernels: nanoseconds for each sample beside the device's limits, from one thread to all cores.

The kernels are timed inside real registrations, so a sample's time includes its share of the histograms, steps and
waiting. The limits come from ``limits.cu``, built and launched as the kernels are. Needs only numpy and scipy.
"""

import multiprocessing
import time
from argparse import ArgumentParser
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

import numpy as np
from measures import print_table

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import Workspace, run_on, source
from MultiModalRegLib.compute.settings import thread_count
from MultiModalRegLib.phantoms.torso import phantom_pair

# For one sample under MI, counted roughly from the source: operations, of which a multiply-add is one, and the bytes
# of samples and traces that pass through memory. Work for each step, patch or node is not counted.
NEEDS = {"optimise_alone": (130, 60), "optimise_shared": (130, 60), "bend": (125, 4)}
STREAM_BYTES = 512 << 20


def limits(device, counts, repeats):
    """For each thread count, the nanoseconds of one operation, of one trilinear reading's gathers, and of one byte."""
    source._FILES = ("device.cuh", "maths.cuh", Path(__file__).resolve().with_name("limits.cu").as_posix())
    work = source.constant("WORK")
    teams = STREAM_BYTES // 4 // work

    def measure(workspace, _):
        arguments = {
            "stream": workspace.borrow(np.ones(teams * work, np.float32)),
            "table": workspace.zeros(source.constant("TABLE") + 8, np.int16),
            "factor": 0.5,
            "out": workspace.empty(teams, np.float32),
        }

        def nanoseconds(kernel):
            began = time.perf_counter()
            workspace.launch(kernel, teams, **arguments)
            workspace.download(arguments["out"])
            return 1e9 * (time.perf_counter() - began) / (teams * work)

        each = {"arithmetic": source.constant("CHAINS"), "gathers": 1, "streaming": 4}
        return [min(nanoseconds(kernel) for _ in range(repeats + 1)) / count for kernel, count in each.items()]

    found = {}
    for threads in counts:
        mmr.configure(threads=threads)
        found[threads] = run_on(device, measure)
    return found


def samples_of(workspace, kernel, arguments):
    """How many samples a finished launch has evaluated. Reading this back waits for a GPU."""
    if kernel == "bend":
        steps = len(workspace.download(arguments["history"]))
        return steps * int(arguments["patches"]["count"]) * source.constant("PATCH")
    candidates, sources = (workspace.download(arguments[name]) for name in ("candidates", "sources"))
    return int(candidates["steps"] @ sources["count"][candidates["source"]].astype(np.int64))


def profile(pair, device):
    """The seconds and the samples of each hot kernel in one deformable registration, and the seconds of all of it."""
    seconds, samples, launch = Counter(), Counter(), Workspace.launch

    def timed_launch(workspace, kernel, /, *counts, **arguments):
        if kernel not in NEEDS:
            return launch(workspace, kernel, *counts, **arguments)
        workspace.download(workspace.empty(1, np.int32))  # waits for earlier launches
        began = time.perf_counter()
        launch(workspace, kernel, *counts, **arguments)
        samples[kernel] += samples_of(workspace, kernel, arguments)
        seconds[kernel] += time.perf_counter() - began

    with patch.object(Workspace, "launch", timed_launch):
        result = mmr.register(pair.fixed, pair.moving, model="deformable", metric="mi", device=device)
    return seconds, samples, result.seconds


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", choices=("auto", "cpu", "cuda"))
    parser.add_argument("--threads", type=int, nargs="+", help="default: 1, 2, 4 and so on up to all cores")
    parser.add_argument("--repeats", type=int, default=3, help="runs whose least time counts")
    arguments = parser.parse_args()
    choice, cores = mmr.select_device(arguments.device), thread_count()
    print(choice.reason)
    counts = arguments.threads or sorted({cores, *(2**n for n in range(cores.bit_length()))})
    counts = counts if choice.name == "cpu" else [cores]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        floors = process.submit(limits, choice.name, counts, arguments.repeats).result()
    pair = phantom_pair("ct", "mr", size=(201, 163, 149))
    profile(pair, choice.name)
    rows, totals, first = [], [], {}
    for threads in counts:
        mmr.configure(threads=threads)
        label = threads if choice.name == "cpu" else "GPU"
        runs = [profile(pair, choice.name) for _ in range(arguments.repeats)]
        operation, gathers, byte = floors[threads]
        for kernel, (operations, streamed) in NEEDS.items():
            seconds, samples = min(run[0][kernel] for run in runs), runs[0][1][kernel]
            each, least = 1e9 * seconds / samples, (operations * operation, gathers, streamed * byte)
            figures = [f"{value:.3g}" for value in (samples / 1e6, 1000 * seconds, each, *least, each / max(least))]
            rows.append([kernel, label, *figures, f"{first.setdefault(kernel, seconds) / seconds:.1f}"])
        whole = min(run[2] for run in runs)
        rest = min(run[2] - sum(run[0].values()) for run in runs)
        figures = [f"{value:.0f}" for value in (1 / operation, 1 / byte, 1000 * whole, 1000 * rest)]
        totals.append([label, *figures, f"{first.setdefault('whole', whole) / whole:.1f}"])
    names = ["Kernel", "Threads", "Million samples", "ms", "ns a sample", "Arithmetic limit", "Gather limit"]
    print_table([*names, "Memory limit", "Times the highest limit", "Speed-up"], sorted(rows, key=lambda row: row[0]))
    print_table(["Threads", "Operations a ns", "GB/s", "Whole registration (ms)", "Outside them", "Speed-up"], totals)


if __name__ == "__main__":
    main()
