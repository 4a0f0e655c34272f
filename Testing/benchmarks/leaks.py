"""Host and device memory over many registrations in one process, each of fresh arrays. For Linux.

The device's figure is the driver's for the whole card, so nothing else may use it meanwhile.
"""

import gc
import threading
from dataclasses import replace
from itertools import cycle

from measures import print_table, resident_mb
from trials import chosen_trials, settings_of, trial_parser

import MultiModalRegLib as mmr
from MultiModalRegLib.compute.cuda import usable_gpu


def device_mb():
    gpu = usable_gpu()
    with gpu.current():
        return gpu.launcher.used_bytes() / 1e6


def main():
    parser = trial_parser(__doc__)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    trials, rows = list(chosen_trials(arguments)), []
    for done, trial in zip(range(1, arguments.count + 1), cycle(trials)):
        fixed, moving = (replace(volume, array=volume.array.copy()) for volume in (trial.fixed, trial.moving))
        result = mmr.register(fixed, moving, **settings_of(arguments, trial))
        mmr.resample(moving, result.transform, fixed, device=result.device)
        del fixed, moving
        if done % max(arguments.count // 10, 1) == 0:
            gc.collect()
            on_device = f"{device_mb():.1f}" if result.device == "cuda" else "-"
            rows.append((done, f"{resident_mb():.1f}", on_device, len(gc.get_objects()), threading.active_count()))
    print(result.device_reason)
    print_table(["Registrations", "Host (MB)", "Device (MB)", "Python objects", "Threads"], rows)


if __name__ == "__main__":
    main()
