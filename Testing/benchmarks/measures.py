"""What the benchmarks measure and print alike."""

import multiprocessing
import re
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import MultiModalRegLib as mmr


def timed(work, *arguments, **settings):
    began = time.perf_counter()
    return work(*arguments, **settings), time.perf_counter() - began


def resident_mb(peak=False):
    """Of this process, on Linux."""
    import resource

    found = re.search(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", Path("/proc/self/status").read_text())
    return (int(found[1]) if found else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss) * 1024 / 1e6


def memory_bound_mb(*volumes):
    """Three times the inputs as float32, plus 300 MB."""
    return 3 * 4 * sum(volume.array.size for volume in volumes) / 1e6 + 300


def register_alone(fixed, moving, settings, repeats=1):
    """In a new process: the result, the time of each repeat, and the peak MB, with Python and the inputs."""
    with tempfile.TemporaryDirectory() as folder:
        stored = [(Path(folder, f"{index}.npy"), volume.ijk_to_ras) for index, volume in enumerate((fixed, moving))]
        for (path, _), volume in zip(stored, (fixed, moving), strict=True):
            np.save(path, volume.array)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            return process.submit(_register_stored, stored, settings, repeats).result()


def _register_stored(stored, settings, repeats):
    volumes = [mmr.Volume(np.load(path), matrix) for path, matrix in stored]
    results, seconds = zip(*(timed(mmr.register, *volumes, **settings) for _ in range(repeats)), strict=True)
    return results[-1], seconds, resident_mb(peak=True)


def verdict_counts(verdicts):
    counts = Counter(map(str, verdicts))
    return ", ".join(f"{counts[name]} {name}" for name in ("good", "check", "failed", "error") if counts[name])


def print_table(header, rows):
    """As Markdown."""
    lines = [[str(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    print()
    for line in lines:
        print("| " + " | ".join(map(str.ljust, line, widths)) + " |")
