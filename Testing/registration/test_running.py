"""Repeatability, threads, the two devices, progress and cancelling."""

import gc
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest
from Testing.registration.cases import apart_mm, scan, textured, torso, ultrasound_case, warped

import MultiModalRegLib as mmr
from MultiModalRegLib.compute import settings

MODELS = ["rigid", "affine", "deformable"]
METRICS = ["auto", "mi", "nmi", "lc2"]
PAIR = torso(size=(48, 36, 44))


def outcome(model, device, **more):
    result = mmr.register(PAIR.fixed, PAIR.moving, model=model, device=device, **more)
    return result.transform(PAIR.points).tobytes(), result.score, result.reasons, result.convergence


@pytest.mark.parametrize(("model", "more"), [*((model, {}) for model in MODELS), ("deformable", {"bone": "rigid"})])
def test_reruns_are_bit_identical_for_any_thread_count(device, monkeypatch, model, more):
    outcomes = set()
    for threads in (1, 2, 5):
        monkeypatch.setattr(settings, "_threads", threads)
        outcomes.add(outcome(model, device, **more))
    assert len(outcomes) == 1


def test_worker_threads_at_once_get_the_same_results(device):
    with ThreadPoolExecutor(3) as workers:
        together = list(workers.map(outcome, MODELS, [device] * 3))
    assert together == [outcome(model, device) for model in MODELS]


# On the torso, whose voxels are 5 mm wide, local correlation has a flat ridge of affine poses. Rounding picks among
# them: voxels changed in their fifth digit move the CPU's own result by up to 0.3 mm.
CLOSE_MM, ON_A_RIDGE_MM = 0.05, 0.5


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("case", "model", "metric", "close_mm"),
    [
        *product([torso], ["rigid"], METRICS, [CLOSE_MM]),
        *product([torso], ["affine"], ["mi", "nmi", "lc2"], [CLOSE_MM]),
        *product([textured], ["affine", "deformable"], METRICS, [CLOSE_MM]),
        (torso, "affine", "auto", ON_A_RIDGE_MM),
        (warped, "deformable", "auto", ON_A_RIDGE_MM),
    ],
)
def test_gpu_and_cpu_agree(case, model, metric, close_mm):
    pair = case()
    cpu, gpu = (mmr.register(pair.fixed, pair.moving, model=model, metric=metric, device=d) for d in ("cpu", "cuda"))
    assert apart_mm(cpu.transform(pair.points), gpu.transform(pair.points)).mean() < close_mm
    assert (cpu.verdict, cpu.metric) == (gpu.verdict, gpu.metric)


@pytest.mark.gpu
def test_gpu_and_cpu_agree_on_ultrasound():
    case = ultrasound_case()
    cpu, gpu = (mmr.register(case.fixed, case.moving, device=device).transform for device in ("cpu", "cuda"))
    assert apart_mm(cpu(case.points), gpu(case.points)).mean() < 0.05


@pytest.mark.parametrize("model", MODELS)
def test_progress_rises_from_nothing_to_all(device, model):
    seen = []
    outcome(model, device, progress=lambda *report: seen.append(report))
    fractions, messages = zip(*seen, strict=True)
    assert (fractions[0], fractions[-1]) == (0, 1)
    assert 0 <= np.diff(fractions).min() <= np.diff(fractions).max() < 0.4
    assert ("Deforming" in messages) == (model == "deformable")


@pytest.mark.parametrize("stage", ["Preparing", "Searching", "Refining", "Deforming"])
def test_cancel_stops_in_any_stage_and_leaves_the_device_usable(device, stage):
    seen, before = [], outcome("rigid", device, search="local")
    with pytest.raises(mmr.Cancelled):
        outcome("deformable", device, progress=lambda _, text: seen.append(text), cancel=lambda: stage in seen[-1])
    assert [stage in text for text in seen].index(True) == len(seen) - 1
    assert outcome("rigid", device, search="local") == before


def test_memory_is_released_without_the_garbage_collector(device):
    def run():
        mmr.register(scan("ct"), scan("mr"), model="deformable", node_spacing=60, device=device)

    run()
    gc.disable()
    tracemalloc.start()
    try:
        run()
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert kept < 0.5e6
    assert peak < 100e6
