"""How the time of a mosaic grows with its views, on loops of phantom views whose headers are off by 5 mm and 5 degrees.

python Testing/benchmarks/mosaic_scaling.py [--views 6 12 30 60] [--device cuda]
"""

import time
from argparse import ArgumentParser

from measures import print_table

import MultiModalRegLib as mmr
from MultiModalRegLib.phantoms.fans import phantom_views


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--views", nargs="+", type=int, default=[6, 12, 30, 60])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="count processor time, for a machine that is busy")
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu_time else time.perf_counter
    mmr.mosaic(phantom_views(2).views, device=arguments.device).compound()
    rows = []
    for count in arguments.views:
        phantom, times = phantom_views(count, "loop", shift_mm=5, degrees=5, spacing_mm=1.25), []
        for _ in range(arguments.repeats):
            began = clock()
            stitched = mmr.mosaic(phantom.views, device=arguments.device)
            aligned = clock()
            stitched.compound()
            times.append((clock() - began, aligned - began))
        (total, aligning), pairs = sorted(times)[len(times) // 2], len(stitched.pairs)
        error_mm = phantom.errors_mm(stitched.transforms).max()
        figures = (f"{value:.3f}" for value in (aligning, total, total / pairs))
        rows.append([count, pairs, *figures, f"{error_mm:.2f}", stitched.verdict])
    print(stitched.device_reason)
    print_table(
        ["Views", "Pairs", "Aligning (s)", "With compounding (s)", "For each pair (s)", "Worst (mm)", "Verdict"], rows
    )


if __name__ == "__main__":
    main()
