"""The phantoms on which ``features.py`` times everything, and the table that collects its times."""

from dataclasses import replace
from functools import cached_property
from importlib.util import find_spec
from statistics import median

from large import finer
from measures import print_table, timed

import MultiModalRegLib as mmr
from MultiModalRegLib.jobs.failures import one_line
from MultiModalRegLib.phantoms.fans import phantom_views
from MultiModalRegLib.phantoms.torso import phantom_pair

# The CT's size, the PET's, and the spacing of four ultrasound views. The largest CT is made finer afterwards.
SIZES = {
    "tiny": ((32, 32, 32), (32, 32, 32), 5.0),
    "medium": ((157, 131, 97), (101, 83, 61), 2.0),
    "full": ((509, 515, 83), (127, 129, 83), 1.2),
    "tenfold": ((509, 515, 83), (127, 129, 83), None),
}
MODELS = ("rigid", "affine", "deformable")


class Workload:
    """A CT with a PET at most 30 mm and 10° off, which the peers can solve too, and a chain of ultrasound views."""

    def __init__(self, name, seed, device, folder):
        self.name, self.seed, self.device, self.folder = name, seed, device, folder
        size, moving_size, self.view_spacing_mm = SIZES[name]
        pair = phantom_pair(seed=seed, size=size, moving_size=moving_size, shift_mm=30, degrees=10)
        self.pair = replace(pair, fixed=finer(pair.fixed, 10)) if name == "tenfold" else pair
        self.fixed, self.moving = self.pair.fixed, self.pair.moving
        self.title = "x".join(map(str, self.fixed.size))

    @cached_property
    def views(self):
        return phantom_views(seed=self.seed, spacing_mm=self.view_spacing_mm)

    def file(self, volume, name):
        if not (self.folder / name).exists():
            mmr.write_volume(volume, self.folder / name)
        return self.folder / name

    def accuracy(self, result):
        return f"{self.pair.error_mm(result.transform):.1f} mm {result.verdict}"

    def mosaic_accuracy(self, mosaic):
        return f"{self.views.errors_mm(mosaic.transforms).max():.1f} mm {mosaic.verdict}"


class Times:
    """A row for each feature and a column for each workload."""

    def __init__(self, title, patience, warm_up):
        """With ``warm_up``, the first run of each row, which pays for imports, does not count."""
        self.title, self.patience, self.warm_up = title, patience, warm_up
        self.cells = {}
        self.stopped = False

    def median(self, work):
        """The last result and the median time of up to five runs, repeated only while patience lasts."""
        result, seconds = timed(work)
        times = [seconds]
        while len(times) < 5 and sum(times) < self.patience:
            del result
            result, seconds = timed(work)
            times.append(seconds)
        return result, median(times)

    def add(self, row, column, work, note=None, peer=None):
        """Time ``work`` and return its result. ``note`` describes that; ``peer`` is the same work done by another."""
        result, cell = None, ""
        try:
            if self.warm_up and not any(row == known for known, _ in self.cells):
                work()
            result, seconds = self.median(work)
            cell = milliseconds(seconds) + (f" ({note(result)})" if note else "")
            if peer:
                theirs = self.median(peer)[1]
                cell += f" [{milliseconds(theirs)}, {theirs / seconds:.1f}x]"
        except Exception as error:  # One failure must not cost the other figures.
            print(f"{row}, {column}: {one_line(error)[-300:]}", flush=True)
            self.stopped |= not cell
            cell = f"{cell} [error]" if cell else "error"
        self.cells[row, column] = cell
        return result

    def show(self):
        if self.cells:
            rows, columns = (dict.fromkeys(key[side] for key in self.cells) for side in (0, 1))
            lines = [[row, *(self.cells.get((row, column), "") for column in columns)] for row in rows]
            print_table([self.title, *columns], lines)


def milliseconds(seconds):
    return f"{1000 * seconds:.{int(seconds < 0.01)}f}"


def installed(part, *packages):
    missing = [name for name in packages if not find_spec(name)]
    if missing:
        print(f"Left out, for want of {' and '.join(missing)}: {part}.")
    return not missing
