"""Compare the GPU's two launchers, PyCUDA and cuda-bindings: their times, and whether they give the same bits."""

import argparse
import statistics

import numpy as np
from measures import print_table, timed

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import cuda
from MultiModalRegLib.compute.launchers import BindingsLauncher, PyCudaLauncher
from MultiModalRegLib.compute.nvidia import usable_card
from MultiModalRegLib.phantoms.torso import mr_ct_pair


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=15, help="runs of each kind with each launcher")
    repeats = parser.parse_args().repeats
    card, pair, rows = usable_card(), mr_ct_pair(), []
    gpus = [cuda.Gpu(card, launcher()) for launcher in (PyCudaLauncher, BindingsLauncher)]

    def aligned(model):
        transform = mmr.register(pair.fixed, pair.moving, model=model, device="cuda").transform
        return transform(pair.points), mmr.resample(pair.moving, transform, pair.fixed, device="cuda").array

    for model in ("rigid", "affine", "deformable"):
        outputs, seconds = {}, {gpu: [] for gpu in gpus}
        for gpu in gpus * repeats:  # In turns, so that a drift of the machine's speed hits both.
            cuda._gpu = lambda gpu=gpu: gpu
            outputs[gpu], taken = timed(aligned, model)
            seconds[gpu].append(taken)
        first, second = (1000 * statistics.median(seconds[gpu]) for gpu in gpus)
        same = all(map(np.array_equal, *outputs.values()))
        rows.append((model, f"{first:.1f}", f"{second:.1f}", f"{second / first:.3f}", "yes" if same else "NO"))
    print(card.name)
    print_table(["Register and resample", *(f"{gpu.launcher.name} (ms)" for gpu in gpus), "Ratio", "Same bits"], rows)


if __name__ == "__main__":
    main()
